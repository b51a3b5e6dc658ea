// The samples in time order.

/**
 * For each: the time since the previous one, its total, its weight, and 1 + its time until
 * release.
 */
class Samples {
  /**
   * @param {PackedProfile} packed
   * @param {Uint8Array} values The value type of each total.
   */
  constructor(packed, values) {
    const count = packed.sampleCount ?? 0, numbers = new Numbers(packed.samples ?? '');
    this.count = count;
    this.duration = packed.duration;
    this.resolution = packed.resolution ?? 1;
    this.types = packed.values;
    this.values = values;
    this.time = new Float64Array(count);
    this.total = new Int32Array(count);
    this.weight = new Float64Array(count);
    this.release = new Float64Array(count);
    for (let i = 0, time = 0; i < count; i++) {
      this.time[i] = time += numbers.next();
      this.total[i] = numbers.next();
      this.weight[i] = numbers.next();
      this.release[i] = time + (numbers.next() || Infinity) - 1;
    }
  }

  /** @param {number} sample */
  type(sample) {
    return this.types[this.values[this.total[sample]]];
  }

  /** @param {number} sample */
  middle(sample) {
    return this.time[sample] - (this.type(sample).isSpan ? this.weight[sample] / 2 : 0);
  }

  /**
   * As --from and --to: a wait is cut to the range, and memory counts if it is in use at its end.
   * @param {number} sample
   * @param {number} from
   * @param {number} to
   */
  weightWithin(sample, from, to) {
    const time = this.time[sample], weight = this.weight[sample];
    if (this.type(sample).isSpan)
      return Math.max(0, Math.min(time, to) - Math.max(time - weight, from || -Infinity));
    return time >= from && time < to && this.release[sample] >= to ? weight : 0;
  }

  /** @param {TimeRange} range */
  weighTotals([from, to]) {
    const weights = new Float64Array(this.values.length);
    for (let i = 0; i < this.count; i++) weights[this.total[i]] += this.weightWithin(i, from, to);
    return weights;
  }

  /**
   * Spreads the weight over equal bins of time, for each lane: all of it, and the waiting part.
   * @param {Int32Array} lanes The lane of each total, or -1.
   * @param {number} laneCount
   * @param {number} binCount
   */
  bin(lanes, laneCount, binCount) {
    const width = this.duration / binCount;
    const bins = Array.from(
        {length: laneCount},
        () => ({weight: new Float64Array(binCount), waiting: new Float64Array(binCount)}));
    for (let i = 0; i < this.count; i++) {
      const lane = bins[lanes[this.total[i]]], time = this.time[i], {isSpan, isWait} = this.type(i);
      if (!lane || this.release[i] < Infinity) continue;
      const last = Math.min(Math.floor(time / width), binCount - 1);
      for (let bin = isSpan ? Math.max(0, Math.floor((time - this.weight[i]) / width)) : last;
           bin <= last; bin++) {
        const weight =
            isSpan ? this.weightWithin(i, bin * width, (bin + 1) * width) : this.weight[i];
        lane.weight[bin] += weight;
        if (isWait) lane.waiting[bin] += weight;
      }
    }
    return bins;
  }
}
