// Ties the views to the controls and the keys.

const VIEWS = ['graph', 'inverted', 'table'];

/**
 * Returns a match flag for each label. The search is literal first, since C++ names are full of
 * metacharacters, and is tried as a regular expression only if that finds nothing. It ignores case
 * unless `wanted` has a capital letter.
 * @param {string[]} names
 * @param {string} wanted
 */
function matchNames(names, wanted) {
  const ignoresCase = wanted === wanted.toLowerCase();
  const literal = Uint8Array.from(
      names,
      (name, label) => +(label > 0 && (ignoresCase ? name.toLowerCase() : name).includes(wanted)));
  if (literal.includes(1)) return literal;
  try {
    const pattern = new RegExp(wanted, ignoresCase ? 'i' : '');
    return Uint8Array.from(names, (name, label) => +(label > 0 && pattern.test(name)));
  } catch {
    return literal;
  }
}

class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.view = 'graph';
    this.search = /** @type {HTMLInputElement} */ (element('search'));
    this.thread = /** @type {HTMLSelectElement} */ (element('thread'));
    this.graph = new Graph(profile);
    this.timeline = new Timeline(profile, () => this.filter());
    this.table = new FunctionTable(profile, label => this.findFunction(label));
    /** @type {number[]} The nodes that the search found, and that Enter has yet to visit. */
    this.unvisited = [];
    document.title = element('title').textContent = element('title').title =
        profile.info.title || 'unspool';
    element('description').textContent = profile.info.descriptionBefore ?
        `Before: ${profile.info.descriptionBefore}. After: ${profile.info.description}` :
        profile.info.description;
    this.listThreads();
    this.listen();
    this.filter();
    this.setTheme(matchMedia('(prefers-color-scheme: dark)').matches);
  }

  listThreads() {
    const {info, threadWeights} = this.profile;
    const whole = threadWeights.reduce((sum, weight) => sum + weight, 0);
    const busy = [...threadWeights.keys()].filter(thread => threadWeights[thread]);
    this.thread.add(new Option(`All threads (${busy.length})`, String(ALL_THREADS)));
    for (const thread of busy.sort((a, b) => threadWeights[b] - threadWeights[a]))
      this.thread.add(new Option(
          `${info.threads[thread]}: ${(100 * threadWeights[thread] / whole).toFixed(1)}%`,
          String(thread)));
    this.thread.hidden = info.isChange || busy.length < 2;
  }

  listen() {
    for (const view of VIEWS)
      element('view-' + view).addEventListener('click', () => this.setView(view));
    element('theme').addEventListener('click', () => this.setTheme(!isDark()));
    element('show-keys').addEventListener('click', () => this.showKeys());
    element('reset').addEventListener('click', () => {
      this.search.value = '';
      this.thread.value = String(ALL_THREADS);
      this.graph.zoom(this.graph.root);
      this.timeline.select(0, 0);
    });
    this.thread.addEventListener('change', () => this.filter());
    this.search.addEventListener('input', () => this.match());
    addEventListener('keydown', event => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.handleKey(event))
        event.preventDefault();
    });
  }

  showKeys() {
    /** @type {HTMLDialogElement} */ (element('keys')).showModal();
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.classList.toggle('dark', dark);
    const keys = this.profile.info.isChange ?
        [['grew', changeColour(1)], ['shrank', changeColour(-1)]] :
        KIND_NAMES.slice(0, FIRST_GROUPING_KIND).map((name, kind) => [name, kindColour(kind, 0.3)]);
    element('legend').replaceChildren(...keys.map(([meaning, colour]) => {
      const key = document.createElement('span');
      key.append(swatch(colour), meaning);
      return key;
    }));
    this.timeline.draw();
    this.match();
  }

  /** @param {string} view */
  setView(view) {
    const path = view === this.view ? this.graph.zoomed.path() : [];
    this.view = view;
    for (const each of VIEWS)
      element('view-' + each).setAttribute('aria-pressed', String(each === view));
    element('scroller').hidden = view === 'table';
    element('functions').hidden = view !== 'table';
    element('tooltip').hidden = true;
    this.graph.show(
        view === 'inverted' ? CallerFrame.root(this.profile) :
                              new CalleeFrame(this.profile, null, 0),
        path);
    this.match();
  }

  filter() {
    this.profile.filter(Number(this.thread.value), this.timeline.range);
    element('selection').textContent =
        this.profile.amount(this.profile.total[0]) + this.timeline.describe();
    this.timeline.draw();
    this.setView(this.view);
  }

  match() {
    const profile = this.profile;
    const matches = this.search.value ? matchNames(profile.names, this.search.value) : null;
    const weight = (matches ? profile.outermost(matches) : [])
                       .reduce((sum, node) => sum + profile.total[node], 0);
    element('matched').textContent = matches ? `${profile.share(weight)} matched` : '';
    this.unvisited = [];
    this.graph.matches = matches;
    if (this.view === 'table')
      this.table.show(matches);
    else
      this.graph.draw();
  }

  /** @param {number} label */
  findFunction(label) {
    this.search.value = '^' + this.profile.names[label].replace(/[^\w\s:<>,]/g, '\\$&') + '$';
    this.setView('graph');
  }

  zoomToNextMatch() {
    const {profile, graph} = this, path = [];
    if (this.view !== 'graph') this.setView('graph');
    if (!this.unvisited.length && graph.matches)
      this.unvisited =
          profile.outermost(graph.matches).sort((a, b) => profile.total[a] - profile.total[b]);
    for (let node = this.unvisited.pop(); node; node = profile.parent[node])
      path.push(profile.label[node]);
    graph.zoom(graph.root.follow(path.reverse()));
  }

  undo() {
    if (this.graph.zoomed !== this.graph.root) {
      this.graph.zoom(this.graph.root);
    } else if (this.search.value) {
      this.search.value = '';
      this.match();
    } else {
      this.timeline.select(0, 0);
    }
  }

  /**
   * Returns whether the key was handled.
   * @param {KeyboardEvent} event
   */
  handleKey({key, target}) {
    /** @type {Record<string, (() => void)|undefined>} */
    const actions = target === this.search ?
        {
          'Enter': () => this.zoomToNextMatch(),
          'Escape': () => this.graph.canvas.focus(),
        } :
        {
          'Enter': () => target instanceof HTMLTableRowElement ?
              target.click() :
              this.graph.zoom(this.graph.selected),
          'Escape': () => this.undo(),
          '/': () => this.search.select(),
          '?': () => this.showKeys(),
          'c': () => navigator.clipboard.writeText(this.profile.names[this.graph.selected.label]),
          't': () => this.setTheme(!isDark()),
          '[': () => this.timeline.shift(-1),
          ']': () => this.timeline.shift(1),
          '+': () => this.timeline.resize(0.5),
          '-': () => this.timeline.resize(2),
        };
    let action = actions[key];
    if (target === this.thread || element('keys').hasAttribute('open') ||
        (key === 'Enter' && target instanceof HTMLButtonElement))
      return false;
    if (target !== this.search && VIEWS[Number(key) - 1])
      action = () => this.setView(VIEWS[Number(key) - 1]);
    if (target !== this.search && key.startsWith('Arrow') && this.view !== 'table') {
      this.graph.canvas.focus();
      action = () => this.graph.move(key);
    }
    action?.();
    return !!action;
  }
}

new Page(new Profile(JSON.parse(element('data').textContent ?? '')));
