// Amounts and shares as text, and their changes in a diff.

/**
 * As struct comparison. Each pair is for the baseline, and then the profile.
 * @typedef {object} PackedComparison
 * @property {boolean} isAbsolute
 * @property {number} rate
 * @property {[number, number]} whole
 * @property {[number, number]} quantum
 * @property {number} deviations
 */

/**
 * @param {number} part
 * @param {number} whole
 */
function shareText(part, whole) {
  return (100 * part / (whole || 1)).toFixed(2) + '%';
}

/** @param {number} microseconds */
function timeText(microseconds) {
  if (microseconds < 1e3) return `${Math.round(microseconds)} µs`;
  return microseconds < 1e6 ? `${(microseconds / 1e3).toFixed(1)} ms` :
                              `${(microseconds / 1e6).toFixed(2)} s`;
}

/**
 * "1,234", "1.23 s" or "12.3 MiB".
 * @param {number} weight
 * @param {string} unit
 */
function bareAmountText(weight, unit) {
  const power = Math.floor(Math.log2(Math.max(weight, 1)) / 10);
  if (unit === 'microseconds') return timeText(weight);
  if (unit !== 'bytes') return String(Math.round(weight)).replace(/\B(?=(\d{3})+$)/g, ',');
  return power ? `${(weight / 1024 ** power).toFixed(1)} ${'KMGTPE'[power - 1]}iB` :
                 `${Math.round(weight)} B`;
}

/**
 * The same, with a count's unit.
 * @param {number} weight
 * @param {string} unit
 */
function amountText(weight, unit) {
  const text = bareAmountText(weight, unit);
  if (unit === 'microseconds' || unit === 'bytes') return text;
  return `${text} ${weight === 1 ? unit.slice(0, -1) : unit}`;
}

/** The arithmetic of comparison.c. */
class Comparison {
  /** @param {PackedComparison} packed */
  constructor(packed, isAbsolute = packed.isAbsolute) {
    this.packed = packed;
    this.isAbsolute = isAbsolute;
    this.scale = isAbsolute ? packed.rate : packed.whole[1] / packed.whole[0];
  }

  /**
   * @param {number} before
   * @param {number} after
   */
  change(before, after) {
    return after - before * this.scale;
  }

  /**
   * @param {number} before
   * @param {number} after
   */
  noise(before, after) {
    const {whole, quantum, deviations} = this.packed;
    const counts = [whole[0] / quantum[0], whole[1] / quantum[1]];
    const pooled = (before / quantum[0] + after / quantum[1]) / (counts[0] + counts[1]);
    if (this.isAbsolute)
      return deviations * Math.sqrt(before * quantum[0] * this.scale ** 2 + after * quantum[1]);
    return deviations * whole[1] *
        Math.sqrt(pooled * Math.max(1 - pooled, 0) * (1 / counts[0] + 1 / counts[1]));
  }

  /**
   * @param {number} before
   * @param {number} after
   */
  verdict(before, after) {
    const change = this.change(before, after);
    if (Math.abs(change) <= this.noise(before, after) + 1e-9 * after) return 'noise';
    if (!before || !after) return before ? 'gone' : 'new';
    return change > 0 ? 'grew' : 'shrank';
  }

  /**
   * The size of a change or of its noise: an amount, or a share of the whole.
   * @param {number} weight
   * @param {string} unit
   */
  sizeText(weight, unit) {
    return this.isAbsolute ? bareAmountText(weight, unit) : shareText(weight, this.packed.whole[1]);
  }

  /**
   * @param {number} before
   * @param {number} after
   * @param {string} unit
   */
  changeText(before, after, unit) {
    const change = this.change(before, after), size = this.sizeText(Math.abs(change), unit);
    return (change < 0 && /[1-9]/.test(size) ? '−' : '+') + size;
  }
}
