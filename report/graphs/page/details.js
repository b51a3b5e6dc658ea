// One function over all its frames: its figures, its callers, its callees and its hot lines.

const MOST_ENTRIES = 8;
// Summing a function over a tree of this many nodes takes a frame's time, so the graph is painted
// first.
const MANY_NODES = 200000;

/** @typedef {{name: string, amounts: Amounts}} Neighbour */

/**
 * One function's figures, and by function id, its callers' and its callees'. As in functions.c, a
 * recursion has the caller of its outermost call and the callee of its innermost one.
 * @param {Profile} profile
 * @param {number} id
 */
function sumFunction({tree, labels: {functions}, self, total}, id) {
  const {label, parent, end, count} = tree, own = new Amounts(), all = new Amounts();
  const [callers, callees] = [0, 1].map(() => total.map(() => new Float64Array(functions.length)));
  /** @type {number[]} The function's nodes on the path to this one. */
  const calls = [];
  for (let node = 1; node < count; node++) {
    if (functions[label[node]] !== id) continue;
    while (calls.length && end[calls[calls.length - 1]] <= node) calls.pop();
    own.add(self, node);
    if (calls.length) {
      let through = node;
      while (parent[through] !== calls[calls.length - 1]) through = parent[through];
      callees.addFrom(functions[label[through]], total, node, -1);
    } else {
      all.add(total, node);
      callers.addFrom(functions[label[parent[node]]], total, node, 1);
    }
    calls.push(node);
    for (let child = node + 1; child < end[node]; child = end[child])
      callees.addFrom(functions[label[child]], total, child, 1);
  }
  return {own, all, callers, callees};
}

class Details {
  /**
   * @param {Profile} profile
   * @param {(change: Partial<State>) => void} go
   */
  constructor(profile, go) {
    this.profile = profile;
    this.go = go;
    /** @type {Lines|null} */
    this.lines = null;
    this.pending = -1;
  }

  /** @param {number} id */
  showSoon(id) {
    element('details-name').textContent = this.profile.labels.names[id];
    if (this.profile.tree.count < MANY_NODES) return this.show(id);
    this.pending = id;
    element('details').ariaBusy = 'true';
    requestAnimationFrame(() => setTimeout(() => {
                            if (this.pending >= 0) this.show(this.pending);
                            this.pending = -1;
                            element('details').ariaBusy = 'false';
                          }));
  }

  /** @param {number} id */
  show(id) {
    const {profile} = this, {own, all, callers, callees} = sumFunction(profile, id);
    const hadFocus = element('details').contains(document.activeElement);
    element('details-figures').textContent = profile.describe(all, own).join('\n');
    this.fill('callers', this.rank(callers), each => this.neighbourEntry(each, all));
    this.fill('callees', this.rank(callees), each => this.neighbourEntry(each, all));
    this.lines ??= new Lines(profile);
    this.fill(
        'lines', profile.side === 'before' ? [] : this.lines.of(id), ({file, number, weight}) => {
          const entry = this.entry(
              'div', `${file.slice(file.lastIndexOf('/') + 1)}:${number}`, weight / all.weight,
              this.figures(weight, all.weight));
          entry.title = `${file}:${number}`;
          return entry;
        });
    if (hadFocus && !element('details').contains(document.activeElement))
      element('close-details').focus();
  }

  /**
   * @template Item
   * @param {string} id
   * @param {Item[]} items
   * @param {(item: Item) => HTMLElement} render
   */
  fill(id, items, render, most = MOST_ENTRIES) {
    const more = make('button', 'entry faint', `${items.length - most} more`);
    more.addEventListener('click', () => {
      this.fill(id, items, render, 10 * most);
      /** @type {HTMLElement} */ (element(id).children[most]).focus();
    });
    element(id).replaceChildren(
        ...items.slice(0, most).map(render), ...items.length > most ? [more] : [],
        ...items.length ? [] :
                          [make('div', 'entry faint', id === 'lines' ? 'None are known' : 'None')]);
  }

  /**
   * @param {number} weight
   * @param {number} whole That of the function.
   */
  figures(weight, whole) {
    return [
      make('span', 'figure faint', bareAmountText(weight, this.profile.value.unit)),
      make('span', 'figure', shareText(weight, whole))
    ];
  }

  /**
   * @param {string} tag
   * @param {string} name
   * @param {number} share From 0 to 1.
   * @param {HTMLElement[]} figures
   */
  entry(tag, name, share, figures) {
    const entry = make(tag, 'entry', make('span', 'name', name), ...figures);
    entry.title = name;
    entry.style.setProperty('--share', shareText(share, 1));
    return entry;
  }

  /**
   * @param {Weights} byFunction
   * @returns {Neighbour[]}
   */
  rank(byFunction) {
    const {profile} = this, {weight, before} = byFunction, found = [];
    for (let id = 1; id < weight.length; id++) {
      if (weight[id] || before?.[id])
        found.push({name: profile.labels.names[id], amounts: byFunction.at(id)});
    }
    return found.filter(({amounts}) => profile.size(amounts))
        .sort((a, b) => profile.size(b.amounts) - profile.size(a.amounts));
  }

  /**
   * @param {Neighbour} neighbour
   * @param {Amounts} subject
   */
  neighbourEntry({name, amounts}, subject) {
    const {profile} = this, {change, value: {unit}} = profile, {before, weight} = amounts;
    const figures = !change ? this.figures(profile.shown(amounts), profile.shown(subject)) : [
      make(
          'span', 'figure faint',
          `${bareAmountText(before * change.packed.rate, unit)} → ${bareAmountText(weight, unit)}`),
      make(
          'span', 'figure ' + change.verdict(before, weight),
          change.changeText(before, weight, unit)),
    ];
    const entry =
        this.entry('button', name, profile.size(amounts) / profile.size(subject), figures);
    entry.addEventListener('click', () => this.go({function: name}));
    return entry;
  }
}
