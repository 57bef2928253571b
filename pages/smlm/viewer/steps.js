// Undo and Redo name the action that they mean, so they can wait for a server, come twice, or cross with another
// tab's strokes. An action's id is TIME-TAB-RANDOM; that of an edit which the server made has no dash.
const TAB = recall("tab") ?? randomWord();
const OPENED = recall("opened") ?? Date.now();
const KEPT_PICTURES = 12;
remember("tab", TAB);
remember("opened", OPENED);
navigator.locks?.request(`nanoloupe/${TAB}`, { mode: "shared" }, () => new Promise(() => {})); // held while it is open

class Steps {
  constructor(outbox) {
    Object.assign(this, { outbox, openTabs: [], pictures: new Map(), shapes: new Map() });
  }

  async findOpenTabs() {
    const locks = await navigator.locks?.query().catch(() => null);
    this.openTabs = locks?.held.map(({ name }) => name.split("/")[1]) ?? [];
  }

  // `saved` lists the ids of the edits in `picture`, and of those that can be redone.
  update(scene, saved, picture) {
    Object.assign(this, { scene, saved });
    if (!saved) return;
    const key = `${scene}/${saved.edits}`;
    this.pictures.delete(key);
    this.pictures.set(key, picture);
    if (this.pictures.size > KEPT_PICTURES) this.pictures.delete(this.pictures.keys().next().value);
  }

  made(action) {
    if (action.gesture) this.shapes.set(action.id, action);
  }

  // This tab's own, and those of earlier visits.
  mayChange = (id) => {
    const [time, tab] = id.split("-");
    return !tab || tab === TAB || (parseInt(time, 36) < OPENED && !this.openTabs.includes(tab));
  };

  // The lists as they will be once the server has taken the outbox.
  get expected() {
    let [edits, undone] = [[...this.saved.edits], [...this.saved.undone]];
    const move = (id, from, to) => from.includes(id) && to.push(...from.splice(from.indexOf(id), 1));
    for (const { id, scene, tool, target } of this.outbox.actions) {
      if (scene !== this.scene) continue;
      if (tool === "undo") move(target, edits, undone);
      else if (tool === "redo") move(target, undone, edits);
      else if (!edits.includes(id) && !undone.includes(id)) [edits, undone] = [[...edits, id], []];
    }
    return { edits, undone };
  }

  next(name) {
    return this.saved ? this.expected[name === "undo" ? "edits" : "undone"].findLast(this.mayChange) : undefined;
  }

  // What to show until the server answers. An undone stroke goes with an earlier picture, or else is blacked out.
  preview(scene, picture) {
    const waiting = this.outbox.actions.filter((action) => action.scene === scene && action.gesture);
    if (!this.saved || scene !== this.scene) return { picture, shapes: waiting };
    waiting.forEach((action) => this.made(action));
    const [edits, saved] = [new Set(this.expected.edits), new Set(this.saved.edits)];
    const shapesOf = (ids) => ids.flatMap((id) => this.shapes.get(id) ?? []);
    const added = shapesOf([...edits].filter((id) => !saved.has(id)));
    const earlier = this.pictures.get(`${scene}/${this.saved.edits.filter((id) => edits.has(id))}`);
    if (earlier && JSON.stringify(earlier.view) === JSON.stringify(picture?.view)) {
      return { picture: earlier, shapes: added };
    }
    const removed = shapesOf([...saved].filter((id) => !edits.has(id)));
    return { picture, shapes: [...removed.map((shape) => ({ ...shape, colour: "#000000", opacity: "cc" })), ...added] };
  }
}
