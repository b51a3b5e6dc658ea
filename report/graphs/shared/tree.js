// Decodes the labels and the call trees that packing.c writes.
'use strict';

/**
 * @typedef {object} PackedLabels
 * @property {string[]} names
 * @property {string} kinds
 * @property {string} functions
 * @property {string} languages
 * @property {string[]} languageNames
 */

/** @typedef {{nodeCount: number, nodes: string}} PackedTree */

// In the order of enum label_kind.
const KIND_NAMES = ['native', 'kernel', 'generated', 'incomplete', 'inlined', 'process', 'thread'];
// From this kind on, a label is a process or a thread, not a function.
const FIRST_GROUPING_KIND = KIND_NAMES.indexOf('process');

/** LEB128 numbers in base64. */
class Numbers {
  /** @param {string} base64 */
  constructor(base64) {
    this.bytes = atob(base64);
    this.at = 0;
  }

  /** Shifts would cut it to 32 bits. */
  next() {
    let byte = this.bytes.charCodeAt(this.at++), number = byte & 127;
    for (let factor = 128; byte & 128; factor *= 128) {
      byte = this.bytes.charCodeAt(this.at++);
      number += (byte & 127) * factor;
    }
    return number;
  }

  rest() {
    const numbers = new Float64Array(this.bytes.length - this.at);
    let count = 0;
    while (this.at < this.bytes.length) numbers[count++] = this.next();
    return numbers.subarray(0, count);
  }
}

/** A label is a name with a kind of frame. Label 0 is the root's. */
class Labels {
  /** @param {PackedLabels} packed */
  constructor(packed) {
    this.names = packed.names;
    this.kinds = new Uint8Array(new Numbers(packed.kinds).rest());
    /** A function's id is the first of its labels, such as its inlined and its called form. */
    this.functions =
        new Int32Array(new Numbers(packed.functions).rest().map((back, label) => label - back));
    this.languages = new Uint16Array(new Numbers(packed.languages).rest());
    this.languageNames = packed.languageNames.map(name => name.replace(/^\[|\]$/g, ''));
  }

  /**
   * A flag for each label. The search is literal first, since C++ names are full of metacharacters,
   * and is tried as a regular expression only if that finds nothing. It ignores case unless
   * `wanted` has a capital letter.
   * @param {string} wanted
   * @returns {{flags: Uint8Array, error: string}}
   */
  match(wanted) {
    const ignoresCase = wanted === wanted.toLowerCase();
    /** @type {(test: (name: string) => boolean) => Uint8Array} */
    const flagged = test =>
        new Uint8Array(this.names.map((name, label) => +(label > 0 && test(name))));
    const flags = flagged(name => (ignoresCase ? name.toLowerCase() : name).includes(wanted));
    if (flags.includes(1)) return {flags, error: ''};
    try {
      const pattern = new RegExp(wanted, ignoresCase ? 'i' : '');
      return {flags: flagged(name => pattern.test(name)), error: ''};
    } catch (error) {
      // Browsers differ in what comes before the reason.
      const reason = String(error).split(': ').pop() ?? '';
      return {flags, error: `Not a regular expression: ${reason.toLowerCase()}`};
    }
  }
}

/** Nodes are numbered depth first, so the subtree of node n is the nodes n to end[n] - 1. */
class Tree {
  /** @param {PackedTree} packed */
  constructor({nodeCount, nodes}) {
    const numbers = new Numbers(nodes);
    const parents = this.parent = new Int32Array(nodeCount);
    const labels = this.label = new Int32Array(nodeCount);
    const ends = this.end = new Int32Array(nodeCount);
    this.count = nodeCount;
    for (let node = 1; node < nodeCount; node++) {
      let parent = node - 1;
      for (let levelsUp = numbers.next(); levelsUp > 0; levelsUp--) {
        ends[parent] = node;
        parent = parents[parent];
      }
      parents[node] = parent;
      labels[node] = numbers.next();
    }
    for (let node = nodeCount - 1; !ends[node]; node = parents[node]) ends[node] = nodeCount;
  }

  /**
   * Turns each node's own weight into that of its subtree, in place.
   * @param {Float64Array} weights
   */
  sumUp(weights) {
    const parents = this.parent;
    for (let node = this.count - 1; node > 0; node--) weights[parents[node]] += weights[node];
    return weights;
  }

  /** @param {number} node */
  children(node) {
    const children = [];
    for (let child = node + 1; child < this.end[node]; child = this.end[child])
      children.push(child);
    return children;
  }

  /**
   * The outermost nodes whose labels are flagged, so that no sample is counted twice.
   * @param {Uint8Array} flags
   */
  outermost(flags) {
    const nodes = [], {label, end, count} = this;
    for (let node = 1; node < count;) {
      if (flags[label[node]]) nodes.push(node);
      node = flags[label[node]] ? end[node] : node + 1;
    }
    return nodes;
  }

  /**
   * The nodes from below the root down to this one.
   * @param {number} node
   */
  path(node) {
    const nodes = [];
    for (; node; node = this.parent[node]) nodes.push(node);
    return nodes.reverse();
  }
}
