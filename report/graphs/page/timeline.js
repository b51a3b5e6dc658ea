// Activity over time, on which a range is selected by dragging.

const AXIS_HEIGHT = 16;
const BAR_COUNT = 200;

class Timeline {
  /**
   * @param {Profile} profile
   * @param {() => void} onChange
   */
  constructor(profile, onChange) {
    this.profile = profile;
    this.onChange = onChange;
    this.canvas = /** @type {HTMLCanvasElement} */ (element('timeline'));
    this.slots = profile.info.slotCount;
    /** @type {[number, number]} The first slot, and the one after the last. */
    this.range = [0, this.slots];
    this.dragStart = 0;
    this.canvas.hidden = this.slots === 1;
    this.canvas.addEventListener('pointerdown', event => {
      this.dragStart = this.slotAt(event);
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener('pointermove', event => {
      if (this.canvas.hasPointerCapture(event.pointerId)) this.dragTo(event);
    });
    this.canvas.addEventListener('pointerup', event => this.dragTo(event));
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  get isWhole() {
    return this.range[1] - this.range[0] === this.slots;
  }

  /** @param {PointerEvent} event */
  slotAt(event) {
    return Math.round(event.offsetX / this.canvas.clientWidth * this.slots);
  }

  /** @param {PointerEvent} event */
  dragTo(event) {
    const slot = this.slotAt(event);
    this.select(Math.min(slot, this.dragStart), Math.max(slot, this.dragStart));
  }

  /**
   * An empty range selects everything.
   * @param {number} from
   * @param {number} to
   */
  select(from, to) {
    [from, to] = [Math.max(0, Math.floor(from)), Math.min(this.slots, Math.ceil(to))];
    this.range = from < to ? [from, to] : [0, this.slots];
    this.onChange();
  }

  /** @param {number} direction */
  shift(direction) {
    const [from, to] = this.range;
    const distance =
        Math.max(-from, Math.min(this.slots - to, direction * Math.ceil((to - from) / 2)));
    this.select(from + distance, to + distance);
  }

  /** @param {number} factor */
  resize(factor) {
    const [from, to] = this.range, gain = (to - from) * (factor - 1) / 2;
    this.select(from - gain, to + gain);
  }

  describe() {
    const [from, to] =
        this.range.map(slot => (slot / this.slots * this.profile.info.seconds).toFixed(3));
    return this.isWhole ? '' : ` from ${from} s to ${to} s`;
  }

  draw() {
    const context = freshContext(this.canvas),
          {clientWidth: width, clientHeight: height} = this.canvas;
    const bars = new Float64Array(BAR_COUNT), seconds = this.profile.info.seconds;
    const [left, right] = this.range.map(slot => slot / this.slots * width);
    if (!width) return;
    this.profile.slotWeights.forEach(
        (weight, slot) => bars[Math.floor(slot * BAR_COUNT / this.slots)] += weight);
    const scale = (height - AXIS_HEIGHT - 2) / (Math.max(...bars) || 1);
    context.fillStyle = kindColour(0, 0.4);
    bars.forEach(
        (weight, bar) => context.fillRect(
            bar * width / BAR_COUNT, height, width / BAR_COUNT - 0.5, -weight * scale));

    const magnitude = 10 ** Math.floor(Math.log10(seconds / 4));
    const step =
        magnitude * ([1, 2, 5].find(factor => seconds / (magnitude * factor) < width / 90) ?? 10);
    context.fillStyle = themeValue('--faint');
    for (let time = 0; time < seconds; time += step) {
      context.fillRect(time / seconds * width, 2, 1, AXIS_HEIGHT - 4);
      context.fillText(
          `${Number(time.toPrecision(6))} s`, time / seconds * width + 4, AXIS_HEIGHT / 2);
    }
    if (this.isWhole) return;
    context.globalAlpha = 0.65;
    context.fillStyle = themeValue('--paper');
    context.fillRect(0, AXIS_HEIGHT, left, height);
    context.fillRect(right, AXIS_HEIGHT, width, height);
    context.globalAlpha = 1;
    context.strokeStyle = themeValue('--accent');
    context.strokeRect(left + 0.5, 0.5, right - left - 1, height - 1);
  }
}
