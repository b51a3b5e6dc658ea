// The buttons, lists and keys, each of which changes the page's state.

const VIEWS = ['graph', 'inverted', 'table', 'chart', 'callers', 'callees'];
const CHOICES = /** @type {const} */ (['thread', 'value', 'frames', 'side', 'compare', 'lanes']);
const SIDES = ['change', 'before', 'after'];
/** @type {Record<string, string>} */
const FRAMES_TITLES = {
  mixed: 'Mixed frames',
  all: 'All frames',
  native: 'Native frames',
  language: 'Language frames'
};

class Controls {
  /** @param {Page} page */
  constructor(page) {
    const {packed, valueChoices, samples} = page.profile;
    this.page = page;
    this.search = /** @type {HTMLInputElement} */ (element('search'));
    document.title = element('title').textContent = element('title').title =
        packed.title || 'unspool';
    element('description').textContent = element('description').title = packed.comparison ?
        `Before: ${packed.descriptionBefore}. After: ${packed.description}` :
        packed.description;
    this.fillList('value', valueChoices.map(({name}) => new Option(name, name)));
    this.fillList(
        'frames', packed.trees.map(({frames}) => new Option(FRAMES_TITLES[frames], frames)));
    element('side').hidden = element('compare').hidden = !packed.comparison;
    element('view-chart').hidden = element('time').hidden = !samples;
    this.listenToMouse();
    addEventListener('keydown', event => {
      const action =
          event.ctrlKey || event.metaKey || event.altKey ? undefined : this.actionFor(event);
      if (action) event.preventDefault();
      action?.();
    });
  }

  /**
   * A list with nothing to choose is hidden.
   * @param {string} id
   * @param {HTMLElement[]} options
   */
  fillList(id, options) {
    element(id).replaceChildren(...options);
    element(id).hidden = selectElement(id).options.length < 2;
  }

  listThreads() {
    const {profile} = this.page,
          threads = profile.packed.comparison ? [] : profile.rank(profile.threadGroups);
    const processes = profile.rank(profile.processGroups),
          whole = threads.reduce((sum, {weight}) => sum + weight, 0);
    /** @type {(label: string, groups: typeof threads) => HTMLElement} */
    const section = (label, groups) => {
      const made = Object.assign(document.createElement('optgroup'), {label});
      for (const {key, title, weight} of groups)
        made.append(new Option(`${title}: ${shareText(weight, whole)}`, key));
      return made;
    };
    this.fillList('thread', [
      new Option(`All threads (${threads.length})`, ''),
      ...processes.length > 1 && processes.length < threads.length ?
          [section('Processes', processes)] :
          [],
      ...threads.length > 1 || this.page.state.thread && threads.length ?
          [section('Threads', threads)] :
          [],
    ]);
  }

  listenToMouse() {
    const {page} = this;
    /** @type {Record<string, () => void>} */
    const buttons = {
      'theme': () => page.setTheme(!isDark()),
      'show-keys': () => this.showKeys(),
      'reset': () => page.reset(),
      'next': () => page.visitMatch(1),
      'previous': () => page.visitMatch(-1),
      'close-details': () => page.toggleDetails(),
      'copy-name': () => page.copy(page.state.function),
      'copy-stack': () => page.copyStack(),
      'find-function': () => page.findFunction(),
      ...Object.fromEntries(VIEWS.map(view => ['view-' + view, () => page.showView(view)])),
    };
    for (const [id, action] of Object.entries(buttons))
      element(id).addEventListener('click', action);
    for (const id of CHOICES)
      element(id).addEventListener('change', () => page.go({[id]: selectElement(id).value}));
    this.search.addEventListener('input', () => page.go({search: this.search.value}, 'search'));
    element('graph').addEventListener('wheel', event => this.turnWheel(event), {passive: false});
  }

  /** @param {WheelEvent} event */
  turnWheel(event) {
    const {timeline, view} = this.page, width = element('graph').clientWidth;
    const zooms = event.ctrlKey || event.metaKey;
    if (view !== 'chart' || !(zooms || Math.abs(event.deltaX) > Math.abs(event.deltaY))) return;
    event.preventDefault();
    if (zooms)
      timeline?.resize(
          2 ** Math.max(-0.5, Math.min(0.5, event.deltaY / 100)), event.offsetX / width);
    else
      timeline?.shift(event.deltaX / width);
  }

  showKeys() {
    /** @type {HTMLDialogElement} */ (element('keys')).showModal();
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {(() => void)|undefined}
   */
  actionFor({key, target, shiftKey}) {
    const {page} = this, isTable = page.view === 'table';
    if (element('keys').hasAttribute('open')) return undefined;
    if (target === this.search || target instanceof HTMLSelectElement) {
      if (key === 'Escape') return () => page.focusStage();
      return key === 'Enter' && target === this.search ? () => page.visitMatch(shiftKey ? -1 : 1) :
                                                         undefined;
    }
    if (key.startsWith('Arrow') && !isTable) return () => page.moveSelection(key);
    if (key === 'Enter' && target instanceof HTMLButtonElement) return undefined;
    if (VIEWS[Number(key) - 1]) return () => page.showView(VIEWS[Number(key) - 1]);
    /** @type {Record<string, (() => void)|undefined>} */
    const actions = {
      'ArrowUp': () => page.table.move(-1),
      'ArrowDown': () => page.table.move(1),
      'Enter': () => isTable ? page.go({function: page.subject}) :
                               page.graph.selected && page.choose(page.graph.selected),
      'Escape': () => page.undo(),
      '/': () => {
        this.search.focus();
        this.search.select();
      },
      '?': () => this.showKeys(),
      'n': () => page.visitMatch(1),
      'N': () => page.visitMatch(-1),
      'c': () => page.copy(page.subject),
      'C': () => page.copyStack(),
      'd': () => page.toggleDetails(),
      'b': () => page.profile.comparison &&
          page.go({side: SIDES[(SIDES.indexOf(page.profile.side) + 1) % SIDES.length]}),
      't': () => page.setTheme(!isDark()),
      '[': () => page.timeline?.shift(-0.5),
      ']': () => page.timeline?.shift(0.5),
      '+': () => page.timeline?.resize(0.5),
      '=': () => page.timeline?.resize(0.5),
      '-': () => page.timeline?.resize(2),
    };
    return actions[key];
  }

  /** Makes the controls show the page's state. */
  reflect() {
    const {state, profile, view, group, lanes, frames} = this.page;
    const chosen = {
      thread: group?.key ?? '',
      value: profile.value.name,
      frames,
      side: profile.side,
      lanes,
      compare: profile.comparison?.isAbsolute ? 'amounts' : 'shares',
    };
    for (const id of CHOICES) selectElement(id).value = chosen[id];
    // A process of one thread is listed only as that thread.
    if (selectElement('thread').selectedIndex < 0 && group)
      selectElement('thread').add(new Option(group.title, group.key, false, true));
    element('choices').hidden = !element('choices').querySelector('select:not([hidden])');
    for (const each of VIEWS)
      element('view-' + each).setAttribute('aria-pressed', String(each === view));
    if (this.search.value !== state.search) this.search.value = state.search;
  }

  showLegend() {
    const {profile} = this.page, {labels} = profile, categories = new Set();
    labels.kinds.forEach(
        (kind, label) => kind < FIRST_GROUPING_KIND && categories.add(categoryOf(labels, label)));
    const keys = profile.change ?
        [
          ['grew', changeColour(1)], ['shrank', changeColour(-1)], ['within noise', changeColour(0)]
        ] :
        [...categories].map(category => [category, categoryColour(category)]);
    if (profile.hasWaits) keys.push(['waiting', waitingSwatch()]);
    element('legend').replaceChildren(
        ...keys.map(([meaning, colour]) => make('span', '', swatch(colour), meaning)));
  }
}
