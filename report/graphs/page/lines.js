// The source lines of each stack, which page_lines.c embeds.

/**
 * @typedef {object} PackedLines
 * @property {string[]} files
 * @property {string} lines For each: its function's label, its file and its number.
 * @property {string} nodes For each after the root: its distance from its parent, and its line.
 * @property {string} leaves The node of each total.
 */

class Lines {
  /** @param {Profile} profile */
  constructor(profile) {
    const packed = profile.packed.lines;
    this.profile = profile;
    this.files = packed.files;
    this.lines = new Numbers(packed.lines).rest();
    this.nodes = new Numbers(packed.nodes).rest();
    this.leaves = new Numbers(packed.leaves).rest();
  }

  /** @param {number} node */
  parent(node) {
    return node - this.nodes[2 * node - 2];
  }

  /** @param {number} node */
  line(node) {
    return this.nodes[2 * node - 1];
  }

  /**
   * A function's lines, with the weight of the stacks that go through each, the hottest first.
   * @param {number} id
   */
  of(id) {
    const {labels: {functions}, passing} = this.profile, count = this.nodes.length / 2 + 1;
    // For each node, the nearest one on its path that is in the function.
    const nearest = new Int32Array(count);
    /** @type {Map<string, {file: string, number: number, weight: number, countedIn: number}>} */
    const byPlace = new Map();
    /** @type {ReturnType<typeof byPlace.get>[]} Its inlined and its called form share places. */
    const byLine = [];
    for (let node = 1; node < count; node++)
      nearest[node] =
          functions[this.lines[3 * this.line(node)]] === id ? node : nearest[this.parent(node)];
    /** @type {(line: number) => NonNullable<typeof byLine[0]>} */
    const place = line => {
      const file = this.files[this.lines[3 * line + 1]], number = this.lines[3 * line + 2],
            key = `${number} ${file}`;
      const found = byPlace.get(key) ?? {file, number, weight: 0, countedIn: -1};
      byPlace.set(key, found);
      return found;
    };
    this.leaves.forEach((leaf, total) => {
      for (let node = passing[total] ? nearest[leaf] : 0; node; node = nearest[this.parent(node)]) {
        const found = byLine[this.line(node)] ??= place(this.line(node));
        if (found.countedIn !== total) found.weight += passing[total];
        found.countedIn = total;
      }
    });
    return [...byPlace.values()].sort((a, b) => b.weight - a.weight);
  }
}
