// Zoom and search for the SVG flame graph. The picture is complete without them. It leaves out thin
// frames, so both work from the whole call tree, which svg.c embeds.

/**
 * `weights` has each node's own weight, and in a diff, then its weight before. `boxes` has the node
 * of each drawn frame.
 * @typedef {PackedLabels & PackedTree & {unit: string, weights: string, boxes: string, colours:
 * string, comparison: PackedComparison|null, layout: Record<string, number>}} PackedPicture
 */

/** @param {string} id */
function part(id) {
  return /** @type {Element} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {Record<string, string|number>} attributes
 */
function shape(tag, attributes, text = '') {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

class Picture {
  /** @param {PackedPicture} packed */
  constructor(packed) {
    const numbers = new Numbers(packed.weights), drawn = new Numbers(packed.boxes);
    this.packed = packed;
    this.labels = new Labels(packed);
    this.tree = new Tree(packed);
    this.comparison = packed.comparison && new Comparison(packed.comparison);
    this.colours = new Numbers(packed.colours).rest();
    this.after = new Float64Array(this.tree.count);
    this.before = new Float64Array(this.tree.count);
    for (let node = 1; node < this.tree.count; node++) {
      this.after[node] = numbers.next();
      if (this.comparison) this.before[node] = numbers.next();
    }
    [this.after, this.before].forEach(weights => this.tree.sumUp(weights));
    this.frames = part('frames');
    /** @type {Map<Element, number>} The node of each frame of the picture as it was written. */
    this.written = new Map(Array.from(this.frames.children, box => [box, drawn.next()]));
    this.shown = this.written;
    this.wanted = '';
    this.listen();
    this.mark();
  }

  listen() {
    /** @type {(event: Event) => Element|null} */
    const boxOf = event => /** @type {Element} */ (event.target).closest('g');
    part('search').addEventListener('click', () => this.search());
    part('reset').addEventListener('click', () => this.reset());
    this.frames.addEventListener(
        'click', event => this.zoom(this.shown.get(boxOf(event) ?? this.frames) ?? 0), true);
    this.frames.addEventListener(
        'mouseover',
        event => part('details').textContent = (boxOf(event)?.firstChild?.textContent ??
                                                '').replace(/^(.{100}).{3,}(.{60})$/, '$1…$2'));
    addEventListener('keydown', event => {
      if (event.key === 'Escape') this.reset();
      if (event.key !== '/') return;
      event.preventDefault();
      this.search();
    });
  }

  /** @param {number} node */
  size(node) {
    return this.after[node] + this.before[node] * (this.comparison?.scale ?? 0);
  }

  /** @param {number} node */
  describe(node) {
    const {comparison, packed: {unit}} = this,
                               [before, after] = [this.before[node], this.after[node]];
    const change = comparison ?
        `; ${comparison.changeText(before, after, unit)} from ${
            amountText(
                before * comparison.packed.rate, unit)}, ${comparison.verdict(before, after)}` :
        '';
    return `${this.labels.names[this.tree.label[node]]} (${amountText(after, unit)}, ${
        shareText(after, this.after[0])}${change})`;
  }

  /** @param {number} node */
  colour(node) {
    const {comparison, packed: {layout}} = this,
                               [before, after] = [this.before[node], this.after[node]];
    /** @type {(colour: number) => string} */
    const css = colour => '#' + colour.toString(16).padStart(6, '0');
    if (!comparison) return css(this.colours[this.tree.label[node]]);
    const change =
        comparison.verdict(before, after) === 'noise' ? 0 : comparison.change(before, after);
    const strength = Math.min(1, Math.sqrt(Math.abs(change) / layout.largestChange));
    return `color-mix(in srgb, ${css(change > 0 ? layout.grew : layout.shrank)} ${
        100 * strength}%, ${css(layout.unchanged)})`;
  }

  /**
   * @param {number} node
   * @param {{x: number, width: number, depth: number}} place
   */
  draw(node, {x, width, depth}) {
    const {top, rowHeight, characterWidth} = this.packed.layout;
    const name = this.labels.names[this.tree.label[node]], y = top + depth * rowHeight;
    const room = Math.floor((width - 4) / characterWidth), box = shape('g', {});
    box.append(
        shape('title', {}, this.describe(node)),
        shape('rect', {x, y, width, height: rowHeight - 1, fill: this.colour(node)}),
        shape(
            'text', {x: x + 3, y: y + 12},
            room < 3               ? '' :
                name.length > room ? name.slice(0, room - 1) + '…' :
                                     name));
    this.shown.set(box, node);
    return box;
  }

  /** @param {number} target */
  zoom(target) {
    const {margin, width, narrowest, top, rowHeight} = this.packed.layout;
    const above = [0, ...this.tree.path(target)].slice(0, -1), scale = width / this.size(target);
    const queue = [{node: target, x: margin, width, depth: above.length}];
    this.shown = target ? new Map() : this.written;
    above.forEach(
        (node, depth) => this.draw(node, {x: margin, width, depth}).classList.add('above'));
    for (const place of queue) {
      let x = place.x;
      if (target) this.draw(place.node, place);
      for (const node of this.tree.children(place.node)) {
        const size = this.size(node) * scale;
        if (size >= narrowest) queue.push({node, x, width: size, depth: place.depth + 1});
        x += size;
      }
    }
    const height = top + (queue[queue.length - 1].depth + 2) * rowHeight;
    document.documentElement.setAttribute('height', String(height));
    document.documentElement.setAttribute('viewBox', `0 0 ${width + 2 * margin} ${height}`);
    this.frames.replaceChildren();
    for (const box of this.shown.keys()) this.frames.append(box);
    this.mark();
  }

  search() {
    this.wanted = prompt('Find a text or a regular expression:', this.wanted) ?? this.wanted;
    this.mark();
  }

  reset() {
    this.wanted = '';
    this.zoom(0);
  }

  mark() {
    const found = this.wanted ? this.labels.match(this.wanted) : null;
    const nodes = found ? this.tree.outermost(found.flags) : [];
    /** @type {(weights: Float64Array) => string} */
    const share = weights =>
        shareText(nodes.reduce((sum, node) => sum + weights[node], 0), weights[0]);
    for (const [box, node] of this.shown)
      box.classList.toggle('match', !!found?.flags[this.tree.label[node]]);
    part('search').textContent = !found ?
        'Search' :
        found.error ||
            `Matched ${share(this.after)}${
                this.comparison ? `, ${share(this.before)} before` : ''}`;
    part('reset').textContent = found || this.shown !== this.written ? 'Reset' : '';
  }
}

new Picture(JSON.parse(part('data').textContent ?? ''));
