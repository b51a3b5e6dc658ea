// Small helpers for the document.

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function canvasElement(id) {
  return /** @type {HTMLCanvasElement} */ (element(id));
}

/** @param {string} id */
function selectElement(id) {
  return /** @type {HTMLSelectElement} */ (element(id));
}

/**
 * Strings become text, never markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(Node|string)} contents
 */
function make(tag, className, ...contents) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...contents);
  return made;
}

/** @param {string} colour */
function swatch(colour) {
  const square = make('i', 'swatch');
  square.style.background = colour;
  return square;
}

/** @param {string} name */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * Clears a canvas, and returns a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
function freshContext(canvas) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const {clientWidth, clientHeight} = canvas;
  canvas.width = clientWidth * devicePixelRatio;
  canvas.height = clientHeight * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${themeValue('--mono')}`;
  context.textBaseline = 'middle';
  return context;
}

/**
 * A page that is served over plain http has no navigator.clipboard. Returns whether it worked.
 * @param {string} text
 */
function copyText(text) {
  /** @param {ClipboardEvent} event */
  const supply = event => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', supply);
  const isCopied = document.execCommand('copy');
  document.removeEventListener('copy', supply);
  return isCopied;
}
