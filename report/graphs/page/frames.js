// The frames of the flame graph and of the inverted graph. Children are computed on first use.

class Frame {
  /**
   * @param {Profile} profile
   * @param {Frame|null} parent
   * @param {number} label
   */
  constructor(profile, parent, label) {
    this.profile = profile;
    this.parent = parent;
    this.label = label;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.weight = 0;
    this.before = 0;
    /** @type {Frame[]|null} */
    this.knownChildren = null;
  }

  /** Against a baseline, the width counts both profiles, so code that vanished still has a box. */
  get size() {
    return this.weight + this.before;
  }

  get children() {
    return this.knownChildren ??= this.findChildren().filter(child => child.size > 0);
  }

  /** @returns {Frame[]} */
  findChildren() {
    return [];
  }

  /** @returns {number[]} The labels from below the root down to this frame. */
  path() {
    const labels = [];
    for (let frame = /** @type {Frame} */ (this); frame.parent; frame = frame.parent)
      labels.push(frame.label);
    return labels.reverse();
  }

  /**
   * Descends along a path of labels, and returns the deepest frame that exists.
   * @param {number[]} labels
   */
  follow(labels) {
    let frame = /** @type {Frame} */ (this);
    for (const label of labels) {
      const child = frame.children.find(candidate => candidate.label === label);
      if (!child) break;
      frame = child;
    }
    return frame;
  }
}

/** A frame of the flame graph: its children are the functions that it calls. */
class CalleeFrame extends Frame {
  /**
   * @param {Profile} profile
   * @param {Frame|null} parent
   * @param {number} node
   */
  constructor(profile, parent, node) {
    super(profile, parent, profile.label[node]);
    this.node = node;
    this.weight = profile.total[node];
    this.before = profile.totalBefore[node];
  }

  /** @returns {Frame[]} */
  findChildren() {
    const children = [], end = this.profile.end;
    for (let node = this.node + 1; node < end[this.node]; node = end[node])
      children.push(new CalleeFrame(this.profile, this, node));
    return children;
  }
}

/** A frame of the inverted graph: its children are its callers. */
class CallerFrame extends Frame {
  /**
   * @param {Profile} profile
   * @param {Frame|null} parent
   * @param {number} label
   */
  constructor(profile, parent, label) {
    super(profile, parent, label);
    /**
     * Two numbers for each stack through this frame: its innermost node, which has its weight, and
     * the node that calls this frame.
     * @type {number[]}
     */
    this.stacks = [];
  }

  /** @param {Profile} profile */
  static root(profile) {
    const root = new CallerFrame(profile, null, 0);
    for (let node = 1; node < profile.self.length; node++) {
      if (profile.self[node] || profile.selfBefore[node]) root.add(node, node);
    }
    return root;
  }

  /**
   * @param {number} innermost
   * @param {number} next
   */
  add(innermost, next) {
    this.weight += this.profile.self[innermost];
    this.before += this.profile.selfBefore[innermost];
    if (next) this.stacks.push(innermost, next);
  }

  /** @returns {Frame[]} */
  findChildren() {
    /** @type {Map<number, CallerFrame>} */
    const byLabel = new Map();
    for (let i = 0; i < this.stacks.length; i += 2) {
      const node = this.stacks[i + 1], label = this.profile.label[node];
      const child = byLabel.get(label) ?? new CallerFrame(this.profile, this, label);
      byLabel.set(label, child);
      child.add(this.stacks[i], this.profile.parent[node]);
    }
    this.stacks = [];
    return [...byLabel.values()].sort((a, b) => b.size - a.size);
  }
}
