// Decodes the profile that html.c embeds, and computes its weights for a thread and a time range.
'use strict';

/**
 * The embedded JSON. `kinds`, `nodes`, `before` and `samples` are LEB128 numbers in base64.
 * `isChange` marks a diff, and "before" always means its baseline.
 * @typedef {object} Packed
 * @property {string} title
 * @property {string} description
 * @property {string} [descriptionBefore]
 * @property {string} unit
 * @property {number} seconds
 * @property {boolean} isChange
 * @property {string[]} names
 * @property {string[]} threads
 * @property {string} kinds
 * @property {number} nodeCount
 * @property {string} nodes
 * @property {number} beforePrecision
 * @property {string} before
 * @property {number} slotCount
 * @property {number} sampleCount
 * @property {string} samples
 */

/**
 * @typedef {{label: number, self: number, total: number, selfBefore: number, totalBefore: number}}
 * FunctionRow
 */

// In the order of enum label_kind.
const KIND_NAMES = ['native', 'kernel', 'generated', 'incomplete', 'inlined', 'process', 'thread'];
// From this kind on, a label is a process or a thread, not a function.
const FIRST_GROUPING_KIND = KIND_NAMES.indexOf('process');
const ALL_THREADS = -1;

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Returns a function that decodes the next LEB128 number. Shifts would cut it to 32 bits.
 * @param {string} base64
 */
function numbersIn(base64) {
  const bytes = atob(base64);
  let at = 0;
  return () => {
    let byte = bytes.charCodeAt(at++), number = byte & 127;
    for (let factor = 128; byte & 128; factor *= 128) {
      byte = bytes.charCodeAt(at++);
      number += (byte & 127) * factor;
    }
    return number;
  };
}

/** Nodes are numbered depth first, so the subtree of node n is the nodes n to end[n] - 1. */
class Profile {
  /** @param {Packed} packed */
  constructor(packed) {
    const count = packed.nodeCount;
    this.info = packed;
    this.names = packed.names;
    this.kinds = Uint8Array.from(packed.names, numbersIn(packed.kinds));
    this.parent = new Int32Array(count);
    this.label = new Int32Array(count);
    this.end = new Int32Array(count).fill(count);
    this.self = new Float64Array(count);
    this.total = new Float64Array(count);
    this.selfBefore = new Float64Array(count);
    this.totalBefore = new Float64Array(count);
    this.slotWeights = new Float64Array(packed.slotCount);
    this.threadWeights = new Float64Array(packed.threads.length);
    this.sampleSlot = new Int32Array(packed.sampleCount);
    this.sampleThread = new Int32Array(packed.sampleCount);
    this.sampleNode = new Int32Array(packed.sampleCount);
    this.sampleWeight = new Float64Array(packed.sampleCount);
    this.readNodes();
    this.readSamples();
  }

  readNodes() {
    const next = numbersIn(this.info.nodes), nextBefore = numbersIn(this.info.before);
    for (let node = 1; node < this.info.nodeCount; node++) {
      let parent = node - 1;
      for (let levelsUp = next(); levelsUp > 0; levelsUp--) {
        this.end[parent] = node;
        parent = this.parent[parent];
      }
      this.parent[node] = parent;
      this.label[node] = next();
      if (this.info.isChange) this.selfBefore[node] = nextBefore() / this.info.beforePrecision;
    }
    if (this.info.isChange) this.sumUp(this.selfBefore, this.totalBefore);
  }

  readSamples() {
    const next = numbersIn(this.info.samples);
    for (let i = 0, slot = 0; i < this.info.sampleCount; i++) {
      this.sampleSlot[i] = slot += next();
      this.sampleThread[i] = next();
      this.sampleNode[i] = next();
      this.sampleWeight[i] = next();
      this.threadWeights[this.sampleThread[i]] += this.sampleWeight[i];
    }
  }

  /**
   * @param {Float64Array} self
   * @param {Float64Array} total
   */
  sumUp(self, total) {
    total.set(self);
    for (let node = total.length - 1; node > 0; node--) total[this.parent[node]] += total[node];
  }

  /**
   * @param {number} thread
   * @param {[number, number]} range The first slot, and the one after the last.
   */
  filter(thread, [from, to]) {
    this.self.fill(0);
    this.slotWeights.fill(0);
    for (let i = 0; i < this.info.sampleCount; i++) {
      const slot = this.sampleSlot[i];
      if (thread !== ALL_THREADS && thread !== this.sampleThread[i]) continue;
      this.slotWeights[slot] += this.sampleWeight[i];
      if (slot >= from && slot < to) this.self[this.sampleNode[i]] += this.sampleWeight[i];
    }
    this.sumUp(this.self, this.total);
  }

  /**
   * The outermost nodes whose labels match, so that no sample is counted twice.
   * @param {Uint8Array} matches One flag for each label.
   */
  outermost(matches) {
    const nodes = [];
    for (let node = 1; node < this.info.nodeCount;) {
      const isMatch = matches[this.label[node]];
      if (isMatch && this.total[node]) nodes.push(node);
      node = isMatch ? this.end[node] : node + 1;
    }
    return nodes;
  }

  /** The rows of the table. A recursive function counts once for each stack in its total. */
  functions() {
    /** @type {FunctionRow[]} */
    const rows =
        this.names.map((_, label) => ({label, self: 0, total: 0, selfBefore: 0, totalBefore: 0}));
    const countedUpTo = new Int32Array(rows.length);
    for (let node = 1; node < this.info.nodeCount; node++) {
      const row = rows[this.label[node]];
      row.self += this.self[node];
      row.selfBefore += this.selfBefore[node];
      if (node >= countedUpTo[row.label]) {
        row.total += this.total[node];
        row.totalBefore += this.totalBefore[node];
        countedUpTo[row.label] = this.end[node];
      }
    }
    return rows.filter(
        row =>
            this.kinds[row.label] < FIRST_GROUPING_KIND ? row.total + row.totalBefore : row.self);
  }

  /** @param {number} weight */
  share(weight) {
    return (100 * weight / (this.total[0] || 1)).toFixed(2) + '%';
  }

  /** @param {number} change */
  signedShare(change) {
    return (change < 0 ? '−' : '+') + this.share(Math.abs(change));
  }

  /** @param {number} weight */
  amount(weight) {
    const unit = this.info.unit;
    if (unit !== 'microseconds')
      return `${weight.toLocaleString('en')} ${weight === 1 ? unit.slice(0, -1) : unit}`;
    return weight < 1e6 ? (weight / 1e3).toFixed(2) + ' ms' : (weight / 1e6).toFixed(2) + ' s';
  }
}
