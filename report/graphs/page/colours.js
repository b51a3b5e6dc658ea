// The colours of frames: by their kind or language, or in a diff, by their change.

/**
 * @typedef {[number, number, number]} Palette The first hue, the spread of hues, and the
 * saturation.
 */

/** @type {Record<string, Palette|undefined>} */
const PALETTES = {
  native: [16, 26, 85],
  kernel: [208, 14, 75],
  generated: [70, 14, 42],
  incomplete: [328, 0, 72],
  inlined: [170, 14, 46],
  process: [30, 0, 14],
  thread: [30, 0, 10],
  python: [108, 22, 52],
  java: [138, 14, 50],
  javascript: [51, 7, 88],
  ruby: [352, 10, 78],
  php: [244, 12, 62],
};
/** @type {Palette} */
const OTHER_LANGUAGE = [90, 20, 55];

function isDark() {
  return document.documentElement.classList.contains('dark');
}

/**
 * @param {string} category One of KIND_NAMES, or a language.
 * @param {number} shade From 0 to 1.
 */
function categoryColour(category, shade = 0.3) {
  const [hue, spread, saturation] =
      Object.hasOwn(PALETTES, category) && PALETTES[category] || OTHER_LANGUAGE;
  return isDark() ? `hsl(${hue + spread * shade} ${saturation * 0.7}% ${36 - 5 * shade}%)` :
                    `hsl(${hue + spread * shade} ${saturation}% ${76 - 4 * shade}%)`;
}

/**
 * @param {Labels} labels
 * @param {number} label
 */
function categoryOf(labels, label) {
  return labels.languageNames[labels.languages[label]] || KIND_NAMES[labels.kinds[label]];
}

/**
 * @param {Labels} labels
 * @param {number} label
 */
function labelColour(labels, label) {
  // Multiples of the golden ratio give neighbouring labels different shades.
  return categoryColour(categoryOf(labels, label), label * 0.618 % 1);
}

/** @param {number} change From -1 to 1. */
function changeColour(change) {
  // Any change beyond noise must be told from none.
  const strength = change ? 0.25 + 0.75 * Math.sqrt(Math.min(1, Math.abs(change))) : 0;
  const lightness = isDark() ? 24 + 20 * strength : 91 - 25 * strength;
  return `hsl(${change > 0 ? 4 : 218} ${(isDark() ? 70 : 100) * strength}% ${lightness}%)`;
}

function matchColour() {
  return isDark() ? '#a855f0' : '#cb72ff';
}

/** The ground and the stripes of waiting time. */
function waitingColours() {
  return isDark() ? ['#2a313d', '#3a4455'] : ['#e4eaf2', '#cbd6e5'];
}

function waitingSwatch() {
  const [ground, stripe] = waitingColours();
  return `repeating-linear-gradient(135deg, ${stripe} 0 2px, ${ground} 2px 4px)`;
}

/** @param {CanvasRenderingContext2D} context */
function waitingPattern(context) {
  const size = 8,
        tile = Object.assign(document.createElement('canvas'), {width: size, height: size});
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext('2d'));
  [pen.fillStyle, pen.strokeStyle] = waitingColours();
  pen.fillRect(0, 0, size, size);
  pen.lineWidth = 1.5;
  for (const shift of [-size, 0, size]) {
    pen.moveTo(shift - 1, size + 1);
    pen.lineTo(shift + size + 1, -1);
  }
  pen.stroke();
  return /** @type {CanvasPattern} */ (context.createPattern(tile, 'repeat'));
}
