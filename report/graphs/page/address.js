// The state of the view, and its place in the URL's fragment.

/**
 * An empty string stands for the default.
 * @typedef {object} State
 * @property {string} view
 * @property {string} zoom The tokens of the labels that lead to the zoomed frame, joined by dots.
 * @property {string} function The name of the one whose details are shown.
 * @property {string} search
 * @property {string} thread The key of a ThreadGroup.
 * @property {TimeRange|null} range
 * @property {string} value
 * @property {string} frames
 * @property {string} lanes
 * @property {string} side
 * @property {string} compare
 * @property {string} sort
 */

const TEXT_KEYS = /** @type {const} */ ([
  'view', 'zoom', 'function', 'search', 'thread', 'value', 'frames', 'lanes', 'side', 'compare',
  'sort'
]);

/**
 * A short hash, since a path of C++ names would make a URL of many kilobytes. It need only tell a
 * frame from its siblings, and it stays the same in another recording of the program.
 * @param {Labels} labels
 * @param {number} label
 */
function labelToken(labels, label) {
  const name = labels.names[label];
  let hash = labels.kinds[label] + 1;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return (hash >>> 0).toString(36);
}

/** @returns {State} */
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const [from, to] = ['from', 'to'].map(key => Math.round(Number(fields.get(key)) * 1e6));
  const texts = Object.fromEntries(TEXT_KEYS.map(key => [key, fields.get(key) ?? '']));
  return /** @type {State} */ ({...texts, range: from >= 0 && from < to ? [from, to] : null});
}

/**
 * @param {State} state
 * @param {boolean} replaces Whether Back should skip the present address.
 */
function writeAddress(state, replaces) {
  const fields =
      new URLSearchParams(TEXT_KEYS.filter(key => state[key]).map(key => [key, state[key]]));
  state.range?.forEach((time, end) => fields.set(end ? 'to' : 'from', String(time / 1e6)));
  if (String(fields) !== location.hash.slice(1))
    history[replaces ? 'replaceState' : 'pushState'](null, '', `#${fields}`);
}
