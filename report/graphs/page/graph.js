// Draws a layout's boxes on a canvas, and handles the mouse and the arrow keys.

const ROW_HEIGHT = 19;
const THIN_MATCH_WIDTH = 2;

class Graph {
  /**
   * @param {Profile} profile
   * @param {(frame: Frame) => void} onChoose
   */
  constructor(profile, onChoose) {
    this.profile = profile;
    this.canvas = canvasElement('graph');
    this.scroller = element('scroller');
    /** @type {(width: number) => Layout} */
    this.arrange = () => ({rows: [], thin: []});
    this.layout = this.arrange(0);
    this.size = '';
    /** Rows above this depth only lead to the zoomed frame. */
    this.zoomDepth = 0;
    /** @type {Frame|null} */
    this.selected = null;
    /** @type {Matches|null} */
    this.matches = null;
    /** @type {Box[]} The thin frames that hide a match. */
    this.marks = [];
    this.largestChange = 0;
    this.scroller.addEventListener('scroll', () => this.draw());
    this.canvas.addEventListener('mousemove', event => this.showTooltip(event));
    this.canvas.addEventListener('mouseleave', () => element('tooltip').hidden = true);
    this.canvas.addEventListener('click', event => {
      const frame = this.frameAt(event);
      element('tooltip').hidden = true;
      if (frame) onChoose(frame);
    });
    new ResizeObserver(() => this.size === this.measure() || this.layOut()).observe(this.scroller);
  }

  measure() {
    return `${this.scroller.clientWidth} ${this.scroller.clientHeight}`;
  }

  /**
   * @param {(width: number) => Layout} arrange
   * @param {Frame|null} zoomed
   * @param {Matches|null} matches
   */
  show(arrange, zoomed, matches) {
    this.arrange = arrange;
    this.zoomDepth = zoomed?.depth ?? 0;
    this.matches = matches;
    this.layOut(zoomed);
  }

  /** @param {Frame|null} selected */
  layOut(selected = this.selected) {
    const {clientWidth, clientHeight} = this.scroller, {matches, profile: {change}} = this;
    this.size = this.measure();
    if (!clientWidth) return;
    this.layout = this.arrange(clientWidth);
    this.marks = [];
    for (const box of matches ? this.layout.thin : []) {
      const last = this.marks[this.marks.length - 1];
      const isCovered = last?.frame.depth === box.frame.depth && box.x < last.x + THIN_MATCH_WIDTH;
      if (matches && !isCovered && box.frame.leadsTo(matches)) this.marks.push(box);
    }
    this.largestChange = !change ?
        0 :
        this.layout.rows.slice(this.zoomDepth)
            .flat()
            .reduce(
                (most, {frame}) =>
                    Math.max(most, Math.abs(change.change(frame.before, frame.weight))),
                0);
    this.canvas.style.height = clientHeight + 'px';
    element('sizer').style.height =
        Math.max((this.layout.rows.length + 1) * ROW_HEIGHT, clientHeight) + 'px';
    this.select(selected);
  }

  /** @param {Frame|null} frame */
  select(frame) {
    const top = (frame?.depth ?? 0) * ROW_HEIGHT, {scrollTop, clientHeight} = this.scroller;
    if (frame && (top < scrollTop || top + 3 * ROW_HEIGHT > scrollTop + clientHeight))
      this.scroller.scrollTop = top - clientHeight / 3;
    this.selected = frame;
    element('status').textContent = frame ? `${frame.name}: ${this.figures(frame).join(', ')}` : '';
    this.draw();
  }

  /** @param {string} key */
  move(key) {
    const {selected, layout: {rows}} = this, row = rows[selected?.depth ?? 0] ?? [];
    const place = row.findIndex(box => box.frame === selected);
    /** @type {Frame|null|undefined} */
    let next = selected?.parent;
    if (place < 0 || key === 'ArrowDown')
      next =
          (place < 0 ?
               rows[0] ?? [] :
               rows[row[place].frame.depth + 1]?.filter(box => box.frame.parent === selected) ?? [])
              .reduce(
                  (widest, box) => widest && widest.width >= box.width ? widest : box,
                  /** @type {Box|null} */ (null))
              ?.frame;
    else if (key !== 'ArrowUp')
      next = row[place + (key === 'ArrowLeft' ? -1 : 1)]?.frame;
    this.select(next ?? selected);
  }

  /** @param {Frame} frame */
  colour(frame) {
    const {change, labels} = this.profile;
    if (this.matches?.flags[frame.label]) return matchColour();
    if (!change) return labelColour(labels, frame.label);
    return changeColour(
        change.verdict(frame.before, frame.weight) === 'noise' ?
            0 :
            change.change(frame.before, frame.weight) / this.largestChange);
  }

  /**
   * The waiting part of a box is hatched: where it lies in time, or else at the right end.
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {{y: number, ink: string, hatching: CanvasPattern, characterWidth: number}} style
   */
  drawBox(context, {frame, x, width}, {y, ink, hatching, characterWidth}) {
    const isMatch = this.matches?.flags[frame.label], name = frame.name;
    const isDimmed = frame.depth < this.zoomDepth || (this.matches && !isMatch);
    const inner = width > 2 ? width - 0.7 : width, room = Math.floor((width - 6) / characterWidth);
    const waits = isMatch || !frame.waiting ?
        [] :
        this.layout.waits ?? [[x + inner * (1 - frame.waiting / frame.weight), x + inner]];
    const colour = this.colour(frame);
    let done = x;
    context.globalAlpha = isDimmed ? 0.5 : 1;
    for (const [start, end] of waits) {
      // A sliver of colour stays at the left and below, to tell the box from its neighbours.
      const left = Math.max(start, x + Math.min(1.5, inner / 4)), right = Math.min(end, x + inner);
      if (left >= right) continue;
      context.fillStyle = colour;
      context.fillRect(done, y, left - done, ROW_HEIGHT - 1);
      context.fillRect(left, y + ROW_HEIGHT - 2, right - left, 1);
      context.fillStyle = hatching;
      context.fillRect(left, y, right - left, ROW_HEIGHT - 2);
      done = right;
    }
    context.fillStyle = colour;
    context.fillRect(
        done, y, x + (isMatch ? Math.max(inner, THIN_MATCH_WIDTH) : inner) - done, ROW_HEIGHT - 1);
    context.globalAlpha = isDimmed ? 0.75 : 1;
    context.fillStyle = ink;
    if (room >= 3)
      context.fillText(
          name.length > room ? name.slice(0, room - 1) + '…' : name, x + 3, y + ROW_HEIGHT / 2);
    if (frame === this.selected && frame.label)
      context.strokeRect(x + 0.5, y + 0.5, width - 1.5, ROW_HEIGHT - 2);
  }

  draw() {
    const context = freshContext(this.canvas), {scrollTop, clientHeight} = this.scroller;
    const style = {
      y: 0,
      ink: themeValue('--ink'),
      hatching: waitingPattern(context),
      characterWidth: context.measureText('m').width
    };
    const {rows} = this.layout,
          end = Math.min(rows.length, (scrollTop + clientHeight) / ROW_HEIGHT);
    context.fillStyle = context.strokeStyle = style.ink;
    if (!rows.length) context.fillText('No samples here.', 12, 20);
    for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth < end; depth++) {
      style.y = depth * ROW_HEIGHT - scrollTop;
      for (const box of rows[depth]) this.drawBox(context, box, style);
    }
    context.globalAlpha = 1;
    context.fillStyle = matchColour();
    for (const {frame, x} of this.marks) {
      // A shorter mark stands for a match that lies somewhere below.
      const inset = this.matches?.flags[frame.label] ? 0 : ROW_HEIGHT / 2;
      context.fillRect(
          Math.min(x, this.canvas.clientWidth - THIN_MATCH_WIDTH),
          frame.depth * ROW_HEIGHT - scrollTop + inset, THIN_MATCH_WIDTH, ROW_HEIGHT - 1 - inset);
    }
  }

  /** @param {MouseEvent} event */
  frameAt({offsetX, offsetY}) {
    const depth = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    return (this.marks.find(
                ({frame, x}) =>
                    frame.depth === depth && Math.abs(offsetX - x - 1) <= THIN_MATCH_WIDTH) ??
            this.layout.rows[depth]?.find(({x, width}) => offsetX >= x && offsetX < x + width))
        ?.frame;
  }

  /** @param {Frame} frame */
  figures(frame) {
    const figures = this.profile.describe(frame, frame.self),
          category = categoryOf(this.profile.labels, frame.label);
    if (frame instanceof ChartFrame)
      figures.push(
          `From ${secondsText(frame.range[0])} for ${timeText(frame.range[1] - frame.range[0])}`);
    return frame.label && category !== 'native' ? [...figures, category] : figures;
  }

  /** @param {MouseEvent} event */
  showTooltip(event) {
    const frame = this.frameAt(event), tooltip = element('tooltip');
    tooltip.hidden = !frame;
    this.canvas.style.cursor = frame ? 'pointer' : '';
    if (!frame) return;
    element('tooltip-name').textContent = frame.name;
    element('tooltip-figures').textContent = this.figures(frame).join('\n');
    tooltip.style.left = '0';
    const fitsBelow = event.clientY + 18 + tooltip.offsetHeight < innerHeight;
    tooltip.style.left =
        Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20)) + 'px';
    tooltip.style.top = event.clientY + (fitsBelow ? 18 : -8 - tooltip.offsetHeight) + 'px';
  }
}
