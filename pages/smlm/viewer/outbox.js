// What the user has done and the server has not yet confirmed. With a name, it is also kept in the browser's
// storage, one key per action, so that neither a reload nor a dead server nor another tab can lose any.
class Outbox {
  constructor(name) {
    this.prefix = name && `nanoloupe/outbox/${name}/`;
    const keys = name ? stored(() => Object.keys(localStorage).filter((key) => key.startsWith(this.prefix))) : [];
    this.actions = (keys ?? []).sort().flatMap((key) => stored(() => JSON.parse(localStorage.getItem(key))) ?? []);
    this.lastTime = 0;
  }

  add(content) {
    this.lastTime = Math.max(Date.now(), this.lastTime + 1); // ids sort in the order of the actions
    const action = { ...content, id: [this.lastTime.toString(36), TAB, randomWord()].join("-") };
    this.actions.push(action);
    if (this.prefix) stored(() => localStorage.setItem(this.prefix + action.id, JSON.stringify(action)));
    return action;
  }

  confirm(ids) {
    if (this.prefix) ids.forEach((id) => stored(() => localStorage.removeItem(this.prefix + id)));
    this.actions = this.actions.filter((action) => !ids.includes(action.id));
  }
}

// Storage may be full or switched off; the viewer then works from memory.
function stored(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

const recall = (name) => stored(() => JSON.parse(sessionStorage.getItem(`nanoloupe/${name}`)));
const remember = (name, value) => stored(() => sessionStorage.setItem(`nanoloupe/${name}`, JSON.stringify(value)));
const randomWord = () => Math.random().toString(36).slice(2, 8);
