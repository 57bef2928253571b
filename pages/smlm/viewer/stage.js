// The window onto the field: where it looks, in nm, and what is drawn in it. Between the server's pictures it
// stretches the last one, so zooming and panning never wait.
const FINEST_PIXEL_NM = 0.2;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Correcting drift moves a field's edges by far less than this share of its size.
const SAME_FIELD_SHARE = 0.05;
function nearlySame(bounds, others) {
  const size = Math.max(bounds[1] - bounds[0], bounds[3] - bounds[2]);
  return Boolean(others) && bounds.every((edge, index) => Math.abs(edge - others[index]) <= SAME_FIELD_SHARE * size);
}

class Stage {
  constructor(element) {
    this.element = element;
    this.canvas = element.querySelector(".picture");
  }

  open(scene, bounds) {
    const changed = scene !== this.scene || !nearlySame(bounds, this.bounds);
    Object.assign(this, { scene, bounds });
    if (!changed) return;
    const kept = recall(`view/${scene}`); // it means nothing once the field has another unit, or is cropped
    Object.assign(this, { picture: null, zoomed: kept && nearlySame(bounds, kept.bounds) ? kept : null });
  }

  measure() {
    this.size = [Math.max(this.element.clientWidth, 1), Math.max(this.element.clientHeight, 1)];
  }

  get whole() {
    const [left, right, top, bottom] = this.bounds;
    const pixel = 1.02 * Math.max((right - left) / this.size[0], (bottom - top) / this.size[1], FINEST_PIXEL_NM);
    return { x: (left + right) / 2, y: (top + bottom) / 2, pixel };
  }

  // The top left corner and the side of one screen pixel.
  get view() {
    const { x, y, pixel } = this.zoomed ?? this.whole;
    const [width, height] = this.size;
    return { left: x - (width * pixel) / 2, top: y - (height * pixel) / 2, pixel, width, height };
  }

  toNm([column, row]) {
    const { left, top, pixel } = this.view;
    return [left + column * pixel, top + row * pixel];
  }

  toScreen([x, y]) {
    const { left, top, pixel } = this.view;
    return [(x - left) / pixel, (y - top) / pixel];
  }

  pointer(event) {
    const box = this.element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  look(centre) {
    const [left, right, top, bottom] = this.bounds;
    this.zoomed = centre && { ...centre, x: clamp(centre.x, left, right), y: clamp(centre.y, top, bottom) };
    remember(`view/${this.scene}`, this.zoomed && { ...this.zoomed, bounds: this.bounds });
  }

  pan(columns, rows) {
    const { x, y, pixel } = this.zoomed ?? this.whole;
    this.look({ x: x - columns * pixel, y: y - rows * pixel, pixel });
  }

  zoom(factor, about = this.size.map((side) => side / 2)) {
    const [x, y] = this.toNm(about);
    const pixel = Math.max(this.view.pixel / factor, FINEST_PIXEL_NM);
    const centre = { x: x + (this.size[0] / 2 - about[0]) * pixel, y: y + (this.size[1] / 2 - about[1]) * pixel };
    this.look(pixel < this.whole.pixel ? { ...centre, pixel } : null);
  }

  draw(picture, shapes, markers) {
    const ratio = window.devicePixelRatio;
    const { left, top, pixel, width, height } = this.view;
    Object.assign(this.canvas, { width: width * ratio, height: height * ratio });
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this.element.dataset, { left, top, pixel });
    const pen = this.canvas.getContext("2d");
    pen.scale(ratio, ratio);
    const [x0, x1, y0, y1] = this.bounds;
    pen.fillRect(...this.toScreen([x0, y0]), (x1 - x0) / pixel, (y1 - y0) / pixel);
    if (picture) {
      const { image, view } = picture;
      const scale = view.pixel / pixel;
      pen.drawImage(image, ...this.toScreen([view.left, view.top]), view.width * scale, view.height * scale);
    }
    pen.strokeStyle = "#3a3f4a";
    pen.strokeRect(...this.toScreen([x0, y0]), (x1 - x0) / pixel, (y1 - y0) / pixel);
    pen.lineCap = pen.lineJoin = "round";
    shapes.forEach((shape) => this.drawShape(pen, shape));
    markers.forEach((marker) => this.drawMarker(pen, marker));
  }

  drawShape(pen, { points, width_nm, colour, gesture, opacity = "66" }) {
    if (gesture === "click") return this.drawMarker(pen, { x: points[0][0], y: points[0][1], colour });
    pen.beginPath();
    [points[0], ...points].forEach((point) => pen.lineTo(...this.toScreen(point)));
    pen.fillStyle = pen.strokeStyle = `${colour}${opacity}`;
    if (gesture === "polygon") {
      pen.fill("evenodd");
      pen.strokeStyle = colour;
    }
    pen.lineWidth = gesture === "brush" ? width_nm / this.view.pixel : 1.5;
    pen.stroke();
  }

  drawMarker(pen, { x, y, colour, text }) {
    const place = this.toScreen([x, y]);
    Object.assign(pen, { fillStyle: colour, strokeStyle: "black", lineWidth: 3 });
    if (text) {
      Object.assign(pen, { font: "600 14px sans-serif", textAlign: "center", textBaseline: "middle" });
      pen.strokeText(text, ...place);
      pen.fillText(text, ...place);
    } else {
      pen.beginPath();
      pen.arc(...place, 5, 0, 2 * Math.PI);
      pen.stroke();
      pen.fill();
    }
  }
}
