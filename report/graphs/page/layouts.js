// Where the boxes of a graph go: by weight in a flame graph, and by time in a flame chart.

/** @typedef {{frame: Frame, x: number, width: number}} Box */

/**
 * @typedef {object} Layout
 * @property {Box[][]} rows By depth, from left to right.
 * @property {Box[]} thin The frames that are too thin to draw.
 * @property {[number, number][]} [waits] In time order: where each stretch of waiting begins and
 * ends.
 */

const NARROWEST_BOX = 0.5;
// In sampling periods. Short runs between two waits are sampled less evenly than steady ones.
const JITTER = 1, JITTER_AMONG_WAITS = 8;

/**
 * @param {Frame} zoomed
 * @param {number} fullWidth
 * @returns {Layout}
 */
function layOutByWeight(zoomed, fullWidth) {
  const scale = fullWidth / zoomed.size, queue = [{frame: zoomed, x: 0, width: fullWidth}];
  /** @type {Layout} */
  const layout = {
    rows: zoomed.path().slice(0, -1).map(frame => [{frame, x: 0, width: fullWidth}]),
    thin: []
  };
  // Breadth first (the loop appends to its own array), so each row is filled from left to right.
  for (const box of zoomed.size ? queue : []) {
    let x = box.x;
    (layout.rows[box.frame.depth] ??= []).push(box);
    for (const frame of box.frame.children) {
      const width = frame.size * scale;
      (width >= NARROWEST_BOX ? queue : layout.thin).push({frame, x, width});
      x += width;
    }
  }
  return layout;
}

/** A run of consecutive samples that have one node in their stacks. */
class ChartFrame extends Frame {
  /**
   * @param {Chart} chart
   * @param {Frame|null} parent
   * @param {number} node
   * @param {number} index One of the run's samples in the chart.
   */
  constructor(chart, parent, node, index) {
    const {nodes, starts, ends, weights} = chart, {label, end} = chart.profile.tree;
    /** @type {(at: number) => boolean} */
    const goesOn = at => starts[at + 1] <= ends[at] && Math.min(nodes[at], nodes[at + 1]) >= node &&
        Math.max(nodes[at], nodes[at + 1]) < end[node];
    super(chart.profile, parent, label[node]);
    this.node = node;
    this.first = this.last = index;
    while (goesOn(this.first - 1)) this.first--;
    while (goesOn(this.last)) this.last++;
    for (let at = this.first; at <= this.last; at++) this.add(weights, at);
    /** @type {TimeRange} */
    this.range = [starts[this.first], ends[this.last]];
  }
}

/** One thread's samples, each with the stretch of time that it stands for. */
class Chart {
  /**
   * @param {Profile} profile
   * @param {Samples} samples
   * @param {ThreadGroup} thread
   */
  constructor(profile, samples, thread) {
    const flags = profile.select(thread.threads), chosen = /** @type {number[]} */ ([]);
    for (let i = 0; i < samples.count; i++) {
      if (flags[samples.total[i]] && samples.release[i] === Infinity) chosen.push(i);
    }
    // A wait's time is its end. A sample from just before that, as the thread is switched in or
    // because its time is rounded, would leave the wait no room if it came first.
    chosen.sort((a, b) => samples.middle(a) - samples.middle(b));
    this.profile = profile;
    this.thread = thread;
    this.nodes = Int32Array.from(chosen, i => profile.leaves[samples.total[i]]);
    this.weights = new Weights(
        Float64Array.from(chosen, i => samples.weight[i]), null,
        Float64Array.from(chosen, i => samples.type(i).isWait ? samples.weight[i] : 0));
    this.starts = new Float64Array(chosen.length);
    this.ends = Float64Array.from(chosen, i => samples.time[i]);
    if (samples.resolution > 1) this.shareSlots(samples, chosen);
    const jitter = profile.hasWaits ? JITTER_AMONG_WAITS : JITTER;
    chosen.forEach((sample, at) => {
      const {isSpan, period} = samples.type(sample), previous = at ? this.ends[at - 1] : 0;
      const length = isSpan ? samples.weight[sample] : Math.max(period, samples.resolution);
      // Without a period, a sample covers all the time since the last.
      const isJoined = !(isSpan || period) || this.ends[at] - length - previous <= jitter * period;
      this.ends[at] = Math.max(this.ends[at], previous);
      this.starts[at] = isJoined ? previous : this.ends[at] - length;
    });
  }

  /**
   * The samples of one slot of a long recording have lost their order. They share it by weight.
   * @param {Samples} samples
   * @param {number[]} chosen
   */
  shareSlots(samples, chosen) {
    for (let first = 0, end = 0; first < chosen.length; first = end) {
      const time = samples.time[chosen[first]];
      let sum = 0, done = 0;
      for (; samples.time[chosen[end]] === time; end++) sum += this.weights.weight[end];
      for (let at = first; at < end && !samples.type(chosen[at]).isSpan; at++)
        this.ends[at] = time + samples.resolution * (done += this.weights.weight[at]) / sum;
    }
  }

  /**
   * Draws the sample that lies under the middle of each pixel, with the runs that it belongs to.
   * @param {TimeRange} range
   * @param {number} fullWidth
   * @returns {Layout}
   */
  layOut([from, to], fullWidth) {
    const scale = fullWidth / (to - from);
    /** @type {Box[][]} */
    const rows = [];
    /** @type {ChartFrame[]} The latest in each row. */
    const latest = [];
    /** @type {[number, number][]} */
    const waits = [];
    for (let pixel = 0, at = 0, drawn = -1; pixel < fullWidth; pixel++) {
      const time = from + (pixel + 0.5) / scale;
      while (this.ends[at] <= time) at++;
      if (!(this.starts[at] <= time)) continue;
      if (this.weights.waiting?.[at]) {
        if (waits.at(-1)?.[1] !== pixel) waits.push([pixel, pixel]);
        waits[waits.length - 1][1]++;
      }
      if (at === drawn) continue;
      drawn = at;
      this.profile.tree.path(this.nodes[at]).forEach((node, depth) => {
        if (latest[depth]?.last >= at) return;
        const frame = latest[depth] = new ChartFrame(this, latest[depth - 1] ?? null, node, at);
        const [left, right] =
            frame.range.map(end => Math.max(0, Math.min(fullWidth, (end - from) * scale)));
        (rows[depth] ??= []).push(right - left < 1 ? {frame, x: pixel, width: 1} : {
          frame,
          x: left,
          width: right - left
        });
      });
    }
    return {rows, thin: [], waits};
  }
}
