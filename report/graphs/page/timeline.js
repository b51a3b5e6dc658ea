// Activity over time, in all and in a lane for each thread or process. Dragging selects a range.

const AXIS_HEIGHT = 16;
// As in page.css.
const LANE_HEIGHT = 18;
const MOST_LANES = 200;
const BIN_WIDTH = 3;
// In pixels. Anything shorter is a click.
const SHORTEST_DRAG = 3;

/** @param {number} microseconds */
function secondsText(microseconds) {
  return `${Number((microseconds / 1e6).toFixed(6))} s`;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {TimeRange} range
 */
function drawAxis(context, [from, to]) {
  const width = context.canvas.clientWidth, least = Math.max(1, (to - from) * 90 / width);
  const magnitude = 10 ** Math.floor(Math.log10(least));
  const step = magnitude * ([1, 2, 5].find(factor => magnitude * factor >= least) ?? 10);
  context.fillStyle = themeValue('--faint');
  for (let time = Math.ceil(from / step) * step; time < to; time += step) {
    const x = (time - from) / (to - from) * width;
    context.fillRect(x, 2, 1, AXIS_HEIGHT - 4);
    context.fillText(secondsText(time), x + 4, AXIS_HEIGHT / 2);
  }
}

class Timeline {
  /**
   * @param {Profile} profile
   * @param {Samples} samples
   * @param {(change: Partial<State>, gesture?: string) => void} go
   */
  constructor(profile, samples, go) {
    this.profile = profile;
    this.samples = samples;
    this.go = go;
    this.overview = canvasElement('timeline');
    this.bars = canvasElement('lane-bars');
    /** @type {ThreadGroup[]} */
    this.lanes = [];
    /** @type {ThreadGroup|undefined} */
    this.group = undefined;
    /** @type {TimeRange|null} */
    this.range = null;
    /** @type {ReturnType<Samples['bin']>} That of the overview, and then each lane's. */
    this.bins = [];
    this.dragStart = 0;
    [this.overview, this.bars].forEach(canvas => this.listen(canvas));
    new ResizeObserver(() => this.fillBins()).observe(this.overview);
  }

  /** @param {HTMLCanvasElement} canvas */
  listen(canvas) {
    canvas.addEventListener('pointerdown', event => {
      this.dragStart = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', event => {
      // The profile is weighed again only when the drag ends, which can take a while.
      if (canvas.hasPointerCapture(event.pointerId)) this.draw(this.dragged(event));
    });
    canvas.addEventListener('pointercancel', () => this.draw());
    canvas.addEventListener('pointerup', event => {
      const range = this.dragged(event),
            lane = canvas === this.bars && this.lanes[Math.floor(event.offsetY / LANE_HEIGHT)];
      if (lane && !range)
        this.toggle(lane);
      else
        this.go({range});
    });
  }

  /** @param {PointerEvent} event */
  dragged({offsetX}) {
    const scale = this.samples.duration / this.overview.clientWidth;
    const [left, right] = [Math.min(offsetX, this.dragStart), Math.max(offsetX, this.dragStart)];
    // Digits finer than a pixel would be noise.
    const step = 10 ** Math.floor(Math.log10(scale));
    const [from, to] = [left, right].map(x => Math.round(x * scale / step) * step);
    return right - left < SHORTEST_DRAG ? null : this.fit(from, to);
  }

  /**
   * The nearest range that the recording has, or null for all of it.
   * @param {number} from
   * @param {number} to
   * @returns {TimeRange|null}
   */
  fit(from, to) {
    const {resolution, duration} = this.samples;
    from = Math.max(0, Math.floor(from / resolution) * resolution);
    to = Math.min(duration, Math.max(from + resolution, Math.ceil(to / resolution) * resolution));
    return from < to && to - from < duration ? [from, to] : null;
  }

  /** @returns {TimeRange} */
  get shownRange() {
    return this.range ?? [0, this.samples.duration];
  }

  /** @param {number} share Of the range's length. */
  shift(share) {
    const [from, to] = this.shownRange;
    const distance =
        Math.max(-from, Math.min(this.samples.duration - to, Math.round(share * (to - from))));
    this.go({range: this.fit(from + distance, to + distance)}, 'range');
  }

  /**
   * @param {number} factor
   * @param {number} centre The point that stays in place, as a share of the range.
   */
  resize(factor, centre = 0.5) {
    const [from, to] = this.shownRange, gain = (to - from) * (factor - 1);
    this.go({range: this.fit(from - gain * centre, to + gain * (1 - centre))}, 'range');
  }

  /** @param {ThreadGroup} lane */
  toggle(lane) {
    this.go({thread: lane.key === this.group?.key ? '' : lane.key});
  }

  /** @param {ThreadGroup[]} lanes */
  setLanes(lanes) {
    this.lanes = lanes.slice(0, MOST_LANES);
    element('lane-names').replaceChildren(...this.lanes.map(lane => {
      const button = make('button', '', lane.title);
      button.title = lane.title;
      // The list of threads does the same in one stop.
      button.tabIndex = -1;
      button.addEventListener('click', () => this.toggle(lane));
      return button;
    }));
    element('lane-list').hidden = !lanes.length;
    this.bars.style.height = this.lanes.length * LANE_HEIGHT + 'px';
  }

  fillBins() {
    const {profile, samples} = this, count = Math.ceil(this.overview.clientWidth / BIN_WIDTH);
    const laneOfThread = new Int32Array(profile.packed.threads.length).fill(-1),
          all = profile.select();
    if (!count) return;
    this.lanes.forEach(
        (lane, index) => lane.threads.forEach(thread => laneOfThread[thread] = index));
    this.bins = [
      ...samples.bin(
          new Int32Array(profile.select(this.group?.threads)).map(flag => flag - 1), 1, count),
      ...samples.bin(
          profile.totals.thread.map((thread, total) => all[total] ? laneOfThread[thread] : -1),
          this.lanes.length, count),
    ];
    this.draw();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {ReturnType<Samples['bin']>} rows
   * @param {{top: number, height: number}} place Of the first row.
   */
  drawBars(context, rows, {top, height}) {
    const highest = rows.reduce((most, row) => Math.max(most, ...row.weight), 0);
    const [running, waiting] = [categoryColour('native', 0.1), waitingColours()[1]];
    rows.forEach((row, index) => {
      const bottom = top + (index + 1) * height - 1,
            width = context.canvas.clientWidth / row.weight.length;
      row.weight.forEach((weight, bin) => {
        if (!weight) return;
        const [all, busy] = [weight, weight - row.waiting[bin]].map(
            part => part > 1e-6 ? Math.max(1, part / highest * (height - 2)) : 0);
        const [left, right] = [bin, bin + 1].map(edge => Math.round(edge * width));
        context.fillStyle = waiting;
        context.fillRect(left, bottom - busy, right - left, busy - all);
        context.fillStyle = running;
        context.fillRect(left, bottom, right - left, -busy);
      });
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {TimeRange} range
   */
  drawRange(context, range) {
    const {clientWidth: width, clientHeight: height} = context.canvas;
    const [left, right] = range.map(time => time / this.samples.duration * width);
    context.globalAlpha = 0.6;
    context.fillStyle = themeValue('--paper');
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width, height);
    context.globalAlpha = 1;
    context.fillStyle = themeValue('--accent');
    for (const x of [left, right - 1.5]) context.fillRect(x, 0, 1.5, height);
  }

  draw(range = this.range) {
    const overview = freshContext(this.overview), bars = freshContext(this.bars);
    Array.from(element('lane-names').children)
        .forEach(
            (button, index) => button.setAttribute(
                'aria-pressed', String(this.lanes[index].key === this.group?.key)));
    if (!this.overview.clientWidth) return;
    drawAxis(overview, [0, this.samples.duration]);
    this.drawBars(
        overview, this.bins.slice(0, 1),
        {top: AXIS_HEIGHT, height: this.overview.clientHeight - AXIS_HEIGHT});
    this.drawBars(bars, this.bins.slice(1), {top: 0, height: LANE_HEIGHT});
    if (range) [overview, bars].forEach(context => this.drawRange(context, range));
  }
}
