// Draws frames on a canvas, and handles the mouse and the arrow keys.

/** @typedef {{frame: Frame, x: number, width: number}} Box */

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.5;
// For each of KIND_NAMES: the first hue, the spread of hues, and the saturation.
const KIND_COLOURS = [
  [16, 28, 85], [208, 14, 75], [100, 25, 48], [328, 0, 72], [170, 14, 46], [220, 0, 10], [220, 0, 6]
];

function isDark() {
  return document.documentElement.classList.contains('dark');
}

/** @param {string} name */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * @param {number} kind
 * @param {number} shade From 0 to 1.
 */
function kindColour(kind, shade) {
  const [hue, spread, saturation] = KIND_COLOURS[kind];
  return isDark() ? `hsl(${hue + spread * shade} ${saturation * 0.7}% ${36 - 5 * shade}%)` :
                    `hsl(${hue + spread * shade} ${saturation}% ${76 - 4 * shade}%)`;
}

/** @param {number} change From -1 to 1. */
function changeColour(change) {
  const strength = Math.sqrt(Math.abs(change));
  const lightness = isDark() ? 24 + 20 * strength : 91 - 25 * strength;
  return `hsl(${change > 0 ? 4 : 218} ${(isDark() ? 70 : 100) * strength}% ${lightness}%)`;
}

/**
 * Clears a canvas, and returns a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
function freshContext(canvas) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${themeValue('--mono')}`;
  context.textBaseline = 'middle';
  return context;
}

class Graph {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.canvas = /** @type {HTMLCanvasElement} */ (element('graph'));
    this.scroller = element('scroller');
    this.root = this.zoomed = this.selected = new Frame(profile, null, 0);
    /** @type {Uint8Array|null} */
    this.matches = null;
    /** @type {Box[][]} By depth. */
    this.rows = [];
    this.largestChange = 0;
    this.scroller.addEventListener('scroll', () => this.draw());
    this.canvas.addEventListener('mousemove', event => this.showTooltip(event));
    this.canvas.addEventListener('mouseleave', () => element('tooltip').hidden = true);
    this.canvas.addEventListener('click', event => this.zoom(this.frameAt(event) ?? this.zoomed));
    new ResizeObserver(() => this.layOut()).observe(this.scroller);
  }

  /**
   * @param {Frame} root
   * @param {number[]} path The labels that lead to the frame to zoom to.
   */
  show(root, path) {
    this.root = root;
    this.zoom(root.follow(path));
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.zoomed = frame;
    this.layOut();
    this.select(frame);
  }

  /** @param {Frame} frame */
  select(frame) {
    const top = frame.depth * ROW_HEIGHT, {scrollTop, clientHeight} = this.scroller;
    this.selected = frame;
    if (top < scrollTop || top + 2 * ROW_HEIGHT > scrollTop + clientHeight)
      this.scroller.scrollTop = top - clientHeight / 3;
    element('status').textContent =
        `${this.profile.names[frame.label]}: ${this.figures(frame).join(', ')}`;
    this.draw();
  }

  /** @param {string} key */
  move(key) {
    const frame = this.selected, row = this.rows[frame.depth] ?? [];
    const place = row.findIndex(box => box.frame === frame);
    /** @type {Frame|null|undefined} */
    let next = frame.parent;
    if (key === 'ArrowDown')
      next = (this.rows[frame.depth + 1] ?? [])
                 .map(box => box.frame)
                 .filter(child => child.parent === frame)
                 .sort((a, b) => b.size - a.size)[0];
    else if (key !== 'ArrowUp')
      next = row[place + (key === 'ArrowLeft' ? -1 : 1)]?.frame;
    this.select(next ?? frame);
  }

  layOut() {
    const fullWidth = this.scroller.clientWidth, scale = fullWidth / this.zoomed.size;
    const queue = this.zoomed.size ? [{frame: this.zoomed, x: 0, width: fullWidth}] : [];
    this.rows = [];
    this.largestChange = 0;
    for (let frame = this.zoomed.parent; frame; frame = frame.parent)
      this.rows[frame.depth] = [{frame, x: 0, width: fullWidth}];
    // Breadth first (the loop appends to its own array), so each row is filled from left to right.
    for (const box of queue) {
      let x = box.x;
      (this.rows[box.frame.depth] ??= []).push(box);
      this.largestChange =
          Math.max(this.largestChange, Math.abs(box.frame.weight - box.frame.before));
      for (const frame of box.frame.children) {
        if (frame.size * scale >= NARROWEST_BOX) queue.push({frame, x, width: frame.size * scale});
        x += frame.size * scale;
      }
    }
    this.canvas.style.height = this.scroller.clientHeight + 'px';
    element('sizer').style.height =
        Math.max((this.rows.length + 1) * ROW_HEIGHT, this.scroller.clientHeight) + 'px';
    this.draw();
  }

  /** @param {Frame} frame */
  colour(frame) {
    if (this.matches?.[frame.label]) return isDark() ? '#9747d6' : '#d58cff';
    if (this.profile.info.isChange)
      return changeColour(
          Math.max(-1, Math.min(1, (frame.weight - frame.before) / (this.largestChange || 1))));
    // Multiples of the golden ratio give neighbouring labels different shades.
    return kindColour(this.profile.kinds[frame.label], frame.label * 0.618 % 1);
  }

  draw() {
    const context = freshContext(this.canvas), ink = themeValue('--ink');
    const characterWidth = context.measureText('m').width,
          {scrollTop, clientHeight} = this.scroller;
    const visible = this.rows.slice(
        Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT));
    context.fillStyle = context.strokeStyle = ink;
    if (!this.rows.length) context.fillText('No samples here.', 12, 20);
    for (const {frame, x, width} of visible.flat()) {
      const y = frame.depth * ROW_HEIGHT - scrollTop, name = this.profile.names[frame.label];
      const room = Math.floor((width - 6) / characterWidth);
      const isDimmed =
          frame.depth < this.zoomed.depth || (this.matches && !this.matches[frame.label]);
      context.globalAlpha = isDimmed ? 0.5 : 1;
      context.fillStyle = this.colour(frame);
      context.fillRect(x, y, width > 2 ? width - 0.7 : width, ROW_HEIGHT - 1);
      context.globalAlpha = isDimmed ? 0.75 : 1;
      context.fillStyle = ink;
      if (room >= 3)
        context.fillText(
            name.length > room ? name.slice(0, room - 1) + '…' : name, x + 3, y + ROW_HEIGHT / 2);
      if (frame === this.selected && frame.parent)
        context.strokeRect(x + 0.5, y + 0.5, width - 1.5, ROW_HEIGHT - 2);
    }
  }

  /** @param {MouseEvent} event */
  frameAt({offsetX, offsetY}) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find(box => offsetX >= box.x && offsetX < box.x + box.width)?.frame;
  }

  /** @param {Frame} frame */
  figures(frame) {
    const profile = this.profile;
    const figures = [`${profile.share(frame.weight)} (${profile.amount(frame.weight)})`];
    if (profile.info.isChange)
      figures.push(`${profile.signedShare(frame.weight - frame.before)} from ${
          profile.share(frame.before)}`);
    if (frame instanceof CalleeFrame && profile.self[frame.node])
      figures.push(`self ${profile.share(profile.self[frame.node])}`);
    if (frame.parent && profile.kinds[frame.label])
      figures.push(KIND_NAMES[profile.kinds[frame.label]]);
    return figures;
  }

  /** @param {MouseEvent} event */
  showTooltip(event) {
    const frame = this.frameAt(event), tooltip = element('tooltip');
    tooltip.hidden = !frame;
    this.canvas.style.cursor = frame ? 'pointer' : '';
    if (!frame) return;
    element('tooltip-name').textContent = this.profile.names[frame.label];
    element('tooltip-figures').textContent = this.figures(frame).join('\n');
    tooltip.style.left = '0';
    const fitsBelow = event.clientY + 18 + tooltip.offsetHeight < innerHeight;
    tooltip.style.left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20) + 'px';
    tooltip.style.top = event.clientY + (fitsBelow ? 18 : -8 - tooltip.offsetHeight) + 'px';
  }
}
