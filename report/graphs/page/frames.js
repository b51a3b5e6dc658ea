// The frames of each kind of flame graph. Children are computed on first use.

/** A search's result, and what tells in which frames' subtrees it lies. */
class Matches {
  /**
   * @param {Profile} profile
   * @param {Uint8Array} flags One for each label.
   */
  constructor(profile, flags) {
    const {tree: {label, end, count}, total} = profile, size = profile.nodeSizer();
    const nodes = new Int32Array(count), covered = this.covered = new Uint8Array(count);
    let found = 0;
    this.end = end;
    this.flags = flags;
    /** Each sample counts once, under its outermost match. */
    this.amounts = new Amounts();
    for (let node = 1; node < count; node++) {
      if (!flags[label[node]] || !size(node)) continue;
      nodes[found++] = node;
      if (covered[node]) continue;
      this.amounts.add(total, node);
      covered.fill(1, node, end[node]);
    }
    /** The matching nodes that have weight, in depth-first order. */
    this.nodes = nodes.subarray(0, found);
  }

  /** @param {number} node */
  isAtOrBelow(node) {
    let low = 0;
    for (let high = this.nodes.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.nodes[middle] < node)
        low = middle + 1;
      else
        high = middle;
    }
    return this.nodes[low] < this.end[node];
  }

  /** @param {number} node */
  isAtOrAbove(node) {
    return !!this.covered[node];
  }
}

class Frame extends Amounts {
  /**
   * @param {Profile} profile
   * @param {Frame|null} parent
   * @param {number} label
   */
  constructor(profile, parent, label) {
    super();
    this.profile = profile;
    this.parent = parent;
    this.label = label;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {Frame[]|null} */
    this.knownChildren = null;
  }

  get name() {
    return this.profile.labels.names[this.label];
  }

  get size() {
    return this.profile.size(this);
  }

  /** @returns {Amounts|undefined} */
  get self() {
    return undefined;
  }

  get children() {
    return this.knownChildren ??= this.findChildren().filter(child => child.size > 0);
  }

  /** @returns {Frame[]} */
  findChildren() {
    return [];
  }

  /**
   * Whether it, or a frame below it in the graph, matches.
   * @param {Matches} matches
   */
  leadsTo(matches) {
    return !!matches.flags[this.label];
  }

  /** @returns {Frame[]} From the root down to this frame. */
  path() {
    const frames = [];
    for (let frame = /** @type {Frame|null} */ (this); frame; frame = frame.parent)
      frames.push(frame);
    return frames.reverse();
  }

  /** @returns {Frame[]} Innermost first, without the root of the whole profile. */
  stack() {
    return this.path().filter(frame => frame.label).reverse();
  }

  /**
   * Descends along a path of tokens, and returns the deepest frame that exists.
   * @param {string[]} tokens
   */
  follow(tokens) {
    let frame = /** @type {Frame} */ (this);
    for (const token of tokens) {
      const child = frame.children.find(
          candidate => labelToken(this.profile.labels, candidate.label) === token);
      if (!child) break;
      frame = child;
    }
    return frame;
  }
}

/** A frame of the flame graph: one node, whose children are the functions that it calls. */
class NodeFrame extends Frame {
  /**
   * @param {Profile} profile
   * @param {Frame|null} parent
   * @param {number} node
   */
  constructor(profile, parent, node) {
    super(profile, parent, profile.tree.label[node]);
    this.node = node;
    this.add(profile.total, node);
  }

  get self() {
    return this.profile.self.at(this.node);
  }

  /** @returns {Frame[]} */
  findChildren() {
    return this.profile.tree.children(this.node).map(
        node => new NodeFrame(this.profile, this, node));
  }

  /** @param {Matches} matches */
  leadsTo(matches) {
    return matches.isAtOrBelow(this.node);
  }
}

/** A frame that stands for many nodes of one function. */
class MergedFrame extends Frame {
  /**
   * @param {Profile} profile
   * @param {Frame|null} parent
   * @param {number} label
   * @param {Weights} weights
   */
  constructor(profile, parent, label, weights) {
    super(profile, parent, label);
    this.weights = weights;
    /** @type {number[]} */
    this.nodes = [];
    /** @type {number[]} For each of those, its index in `weights`. */
    this.sources = [];
  }

  /**
   * @param {number} node
   * @param {number} source
   */
  include(node, source) {
    this.add(this.weights, source);
    this.nodes.push(node);
    this.sources.push(source);
  }

  /**
   * @param {typeof MergedFrame} Kind
   * @param {(node: number, source: number, visit: (next: number, source: number) => void) => void}
   *     step Visits the nodes that come next after one of this frame's.
   * @returns {Frame[]}
   */
  mergeNext(Kind, step) {
    const {tree, labels} = this.profile;
    /** @type {Map<number, MergedFrame>} */
    const children = new Map();
    /** @type {(next: number, source: number) => void} */
    const visit = (next, source) => {
      const id = labels.functions[tree.label[next]];
      let child = children.get(id);
      if (!child) children.set(id, child = new Kind(this.profile, this, id, this.weights));
      child.include(next, source);
    };
    this.nodes.forEach((node, index) => step(node, this.sources[index], visit));
    return [...children.values()].sort((a, b) => b.size - a.size);
  }
}

/** A frame whose children are its callers. */
class CallerFrame extends MergedFrame {
  /**
   * The root of the inverted graph, whose children are the innermost functions.
   * @param {Profile} profile
   */
  static ofAll(profile) {
    const root = new CallerFrame(profile, null, 0, profile.self), {weight, before} = profile.self;
    for (let node = 1; node < weight.length; node++) {
      if (weight[node] || before?.[node]) root.include(node, node);
    }
    return root;
  }

  /**
   * In a recursion, only the outermost call counts.
   * @param {Profile} profile
   * @param {number} id
   */
  static ofFunction(profile, id) {
    const root = new CallerFrame(profile, null, id, profile.total);
    for (const node of profile.tree.outermost(labelsOf(profile.labels, id)))
      root.include(node, node);
    return root;
  }

  /** @returns {Frame[]} */
  findChildren() {
    return this.mergeNext(CallerFrame, (node, source, visit) => {
      const next = this.label ? this.profile.tree.parent[node] : node;
      if (next) visit(next, source);
    });
  }

  stack() {
    return super.stack().reverse();
  }

  /** @param {Matches} matches */
  leadsTo(matches) {
    return this.nodes.some(node => matches.isAtOrAbove(node));
  }
}

/** A frame whose children are its callees, over all its calls. */
class CalleeFrame extends MergedFrame {
  /**
   * In a recursion, only the innermost call counts.
   * @param {Profile} profile
   * @param {number} id
   */
  static ofFunction(profile, id) {
    const {label, parent, count} = profile.tree, flags = labelsOf(profile.labels, id);
    const root = new CalleeFrame(profile, null, id, profile.self.map(self => {
      const weights = self.slice();
      for (let node = count - 1; node > 0; node--) {
        if (!flags[label[node]]) weights[parent[node]] += weights[node];
      }
      return weights;
    }));
    for (let node = 1; node < count; node++) {
      if (flags[label[node]]) root.include(node, node);
    }
    return root;
  }

  get self() {
    return this.nodes.reduce((sum, node) => sum.add(this.profile.self, node), new Amounts());
  }

  /** @returns {Frame[]} */
  findChildren() {
    const {tree: {label, end}, labels: {functions}} = this.profile, subject = this.path()[0].label;
    return this.mergeNext(CalleeFrame, (node, _, visit) => {
      for (let child = node + 1; child < end[node]; child = end[child]) {
        if (functions[label[child]] !== subject) visit(child, child);
      }
    });
  }

  /** @param {Matches} matches */
  leadsTo(matches) {
    return this.nodes.some(node => matches.isAtOrBelow(node));
  }
}

/**
 * A flag for each label, for whether it is that function's.
 * @param {Labels} labels
 * @param {number} id
 */
function labelsOf(labels, id) {
  return new Uint8Array(labels.functions.map(each => +(each === id)));
}
