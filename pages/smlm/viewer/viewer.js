// Joins the stage, the tools and the outbox, and talks to the server. Each message says where the user looks and
// repeats every unconfirmed action; the reply has a picture of that view and names the actions that were taken.
const FIRST_RETRY_MS = 4000;
const PAN = { name: "pan", title: "Pan", gesture: "pan", shortcut: "h", hint: "Drag to pan, scroll to zoom." };

class Viewer {
  constructor(root, data) {
    Object.assign(this, { root, corners: [], serial: 0, retryMs: FIRST_RETRY_MS, updates: 0 });
    this.stage = new Stage(this.find(".stage"));
    this.outbox = new Outbox(data.outbox);
    this.steps = new Steps(this.outbox);
    this.choice = { width_nm: data.width_nm, ...recall(`tools/${data.key}`) };
    this.listening = new AbortController();
    const on = (target, name, act, options) =>
      target.addEventListener(name, act, { ...options, signal: this.listening.signal });
    listenToPointer(this, on);
    listenToKeys(this, on);
    this.listenToBar(on);
    on(window, "focus", () => data.outbox && this.send()); // another tab may have drawn meanwhile
    this.sizes = new ResizeObserver(() => this.refresh());
    this.sizes.observe(this.stage.element);
  }

  find = (selector) => this.root.querySelector(selector);

  close() {
    this.listening.abort();
    this.sizes.disconnect();
    clearTimeout(this.retry);
    this.brush?.unmount?.();
  }

  get tool() {
    return this.data.tools.find(({ name }) => name === this.choice.tool) ?? this.data.tools[0];
  }

  get label() {
    return this.data.labels.find(({ name }) => name === this.choice.label) ?? this.data.labels[0];
  }

  get gesture() {
    return this.panning ? "pan" : this.tool.gesture;
  }

  get mark() {
    const { name, colour, gesture } = this.tool;
    const { width_nm } = this.choice;
    const { scene } = this.data;
    return { tool: name, gesture, scene, width_nm, label: this.label?.name ?? "", colour: colour ?? this.label.colour };
  }

  async update(data, setStateValue) {
    const arrived = data.scene !== this.data?.scene;
    if (arrived) this.corners = [];
    const tools = [...data.tools, { ...PAN, colour: "#ffffff" }];
    Object.assign(this, { data: { ...data, tools }, setStateValue });
    if (!this.brush && tools.some(({ gesture }) => gesture === "brush")) this.loadBrush();
    this.stage.element.style.height = data.height;
    this.stage.open(data.scene, data.bounds);
    if (arrived && data.zoom) this.stage.look({ ...data.zoom, pixel: clamp(data.zoom.pixel, FINEST_PIXEL_NM, 1e9) });
    this.buildBar();
    const update = ++this.updates;
    const image = Object.assign(new Image(), { src: data.picture });
    if (!this.stage.size) this.stage.measure();
    await Promise.all([image.decode(), this.steps.findOpenTabs()]);
    if (update !== this.updates || this.listening.signal.aborted) return;
    this.stage.picture = { image, view: data.view, bar: data.scale_bar, markers: data.markers };
    this.steps.update(data.scene, data.steps, this.stage.picture);
    this.outbox.confirm(data.taken);
    if (data.serial === this.serial || data.serial === null) this.heardBack();
    this.refresh();
  }

  loadBrush() {
    const address = new URL(this.data.brush_library, document.baseURI).href;
    this.brush = new BrushLayer(this.find(".brush"), address, (pixels) => {
      const { mark, view } = this.stroke;
      this.act(mark, pixels.map(([x, y]) => [view.left + x * view.pixel, view.top + y * view.pixel]));
    });
  }

  // Talking to the server

  send() {
    if (!this.stage.size) return;
    this.serial = `${Date.now()}-${Math.random()}`;
    this.waiting = true;
    const { serial, data, stage, outbox } = this;
    const { view, zoomed } = stage;
    this.setStateValue("message", { serial, scene: data.scene, view, zoomed, actions: [...outbox.actions] });
    clearTimeout(this.retry);
    this.retry = setTimeout(() => {
      // Slower each time, since a message interrupts a server that is merely busy.
      Object.assign(this, { late: true, retryMs: Math.min(2 * this.retryMs, 30000) });
      this.send();
      this.draw();
    }, this.retryMs);
  }

  heardBack() {
    if (this.data.error && this.outbox.actions.length) return void (this.waiting = false);
    clearTimeout(this.retry);
    Object.assign(this, { waiting: false, late: false, retryMs: FIRST_RETRY_MS });
    if (this.outbox.actions.length) this.send();
  }

  get current() {
    const [wanted, shown] = [this.stage.view, this.stage.picture?.view];
    return Object.keys(wanted).every((name) => wanted[name] === shown?.[name]);
  }

  refresh() {
    if (!this.data || !this.stage.element.clientWidth) return;
    this.stage.measure();
    if (!this.waiting && this.stage.picture && !this.current) this.send();
    this.draw();
  }

  act(mark, points) {
    const rounded = points.map((point) => point.map((nm) => Math.round(nm * 100) / 100));
    this.steps.made(this.outbox.add({ ...mark, points: rounded }));
    this.send();
    this.draw();
  }

  // Commands

  choose(change) {
    if (change.tool) this.corners = [];
    this.choice = { ...this.choice, ...change };
    this.choice.width_nm = clamp(this.choice.width_nm, 1, 100000);
    remember(`tools/${this.data.key}`, this.choice);
    this.find(".width input").value = this.choice.width_nm;
    this.draw();
  }

  holdToPan(panning) {
    if (panning === Boolean(this.panning) || (panning && this.stroke)) return;
    this.panning = panning;
    this.draw();
  }

  zoom(factor, about) {
    if (this.stroke) return;
    factor ? this.stage.zoom(factor, about) : this.stage.look(null);
    this.refresh();
  }

  nudge(across, down) {
    if (this.stroke) return;
    this.stage.pan((across * this.stage.size[0]) / 4, (down * this.stage.size[1]) / 4);
    this.refresh();
  }

  step(name) {
    if (name === "undo" && this.corners.length) return this.dropCorners(1);
    const target = this.steps.next(name);
    if (target || this.data.history) this.act({ ...this.mark, tool: name, gesture: null, target }, []);
  }

  beginStroke() {
    this.stroke = { mark: this.mark, view: this.stage.view };
  }

  endStroke() {
    if (!this.stroke) return;
    this.brush.collect();
    this.stroke = null;
    this.draw();
  }

  click(at) {
    const isNear = (corner) => Math.hypot(...this.stage.toScreen(corner).map((side, axis) => side - at[axis])) < 7;
    if (this.gesture === "click") this.act(this.mark, [this.stage.toNm(at)]);
    if (this.gesture !== "polygon") return;
    if (this.corners.length >= 3 && isNear(this.corners[0])) return this.closePolygon();
    if (!this.corners.slice(-1).some(isNear)) this.corners.push(this.stage.toNm(at));
    this.draw();
  }

  closePolygon() {
    if (this.corners.length >= 3) this.act(this.mark, this.corners.splice(0));
  }

  dropCorners(count) {
    this.corners = this.corners.slice(0, -count);
    this.draw();
  }

  hover(at) {
    this.hovered = at;
    const [x, y] = this.stage.toNm(at).map((nm) => Math.round(nm).toLocaleString("en"));
    this.find(".position").textContent = `x ${x}  y ${y} nm`;
    Object.assign(this.find(".ring").style, { left: `${at[0]}px`, top: `${at[1]}px` });
    if (this.corners.length) this.draw();
  }

  // Showing

  listenToBar(on) {
    const zooms = { in: 2, out: 0.5, fit: 0 };
    on(this.find(".tools"), "click", ({ target }) => target.name && this.choose({ tool: target.name }));
    on(this.find(".history"), "click", ({ target }) => target.name && this.step(target.name));
    on(this.find(".zoom"), "click", ({ target }) => target.name in zooms && this.zoom(zooms[target.name]));
    on(this.find("[name=screen]"), "click", () =>
      document.fullscreenElement ? document.exitFullscreen() : this.root.requestFullscreen(),
    );
    on(this.find(".label"), "change", ({ target }) => {
      this.choose({ label: target.value });
      this.stage.element.focus({ preventScroll: true });
    });
    on(this.find(".width input"), "change", ({ target }) =>
      this.choose({ width_nm: target.valueAsNumber || this.choice.width_nm }),
    );
  }

  buildBar() {
    const { tools, labels, legend, history, steps } = this.data;
    this.find(".history").hidden = !history && !steps;
    const content = JSON.stringify([tools, labels, legend]);
    if (content === this.barContent) return;
    this.barContent = content;
    const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
    const button = ({ name, title, hint, shortcut }) =>
      make("button", { name, textContent: title, title: shortcut ? `${hint} (${shortcut.toUpperCase()})` : hint });
    const entry = ({ name, colour }) => make("div", { textContent: name, style: `color: ${colour}` });
    this.find(".tools").replaceChildren(...(tools.length > 1 ? tools.map(button) : []));
    this.find(".label").replaceChildren(...labels.map(({ name }) => new Option(name, name)));
    this.find(".label").hidden = !labels.length;
    this.find(".width").hidden = !this.brush;
    this.find(".width input").value = this.choice.width_nm;
    this.find(".legend").replaceChildren(...legend.map(entry));
  }

  draw() {
    const { stage, data, mark, corners } = this;
    const { pixel, width, height } = stage.view;
    const { picture, shapes } = this.steps.preview(data.scene, stage.picture);
    if (corners.length) shapes.push({ ...mark, points: [...corners, stage.toNm(this.hovered ?? [0, 0])] });
    const start = corners.slice(0, 1).map(([x, y]) => ({ x, y, colour: mark.colour }));
    stage.draw(picture, shapes, [...(picture?.markers ?? []), ...start]);
    const strokeWidth = mark.width_nm / pixel;
    const brush = { canvasWidth: width, canvasHeight: height, strokeWidth, strokeColor: `${mark.colour}66` };
    if (!this.stroke) this.brush?.configure(brush);
    const ring = { width: `${strokeWidth}px`, height: `${strokeWidth}px`, color: mark.colour };
    Object.assign(this.find(".ring").style, ring);
    Object.assign(stage.element.dataset, { gesture: this.gesture, settled: this.current && !this.waiting });
    if (stage.picture) {
      this.find(".scale").textContent = stage.picture.bar.text;
      this.find(".scale").style.width = `${stage.picture.bar.nm / pixel}px`;
    }
    this.drawBar();
  }

  drawBar() {
    const { data, tool, label } = this;
    const unsaved = this.outbox.actions.length;
    for (const button of this.find(".tools").children) button.ariaPressed = button.name === tool.name;
    if (label) Object.assign(this.find(".label"), { value: label.name }).style.borderLeftColor = label.colour;
    const can = (name, index) => (data.history ? data.history[index] || unsaved : this.steps.next(name));
    this.find("[name=undo]").disabled = !(can("undo", 0) || this.corners.length);
    this.find("[name=redo]").disabled = !can("redo", 1);
    this.find(".status").textContent = data.status;
    this.find(".hint").textContent = tool.hint;
    const late = unsaved > 0 && Boolean(this.late || data.error);
    const warning = `Not saved yet, but kept in this browser. ${data.error || "Waiting for the server."}`;
    const saving = late ? warning : unsaved ? "Saving…" : data.error || "Saved";
    this.find(".saving").textContent = data.outbox ? saving : "";
    this.find(".saving").classList.toggle("late", late || (!unsaved && Boolean(data.error)));
  }
}

const viewers = new WeakMap();

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".viewer");
  if (!viewers.has(root)) viewers.set(root, new Viewer(root, data));
  viewers.get(root).update(data, setStateValue);
  return () => {
    viewers.get(root)?.close();
    viewers.delete(root);
  };
}
