// Holds the state of the view, and brings each part of the page up to date with it.

// Up to this many threads, each gets a lane by default. With more, each process does.
const FEW_THREADS = 12;

class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    const go = this.go.bind(this);
    this.profile = profile;
    this.state = readAddress();
    /** Steps of one gesture, such as typing a search, are one step for Back. */
    this.gesture = '';
    /** @type {Map<string, string>} What each part was last computed from. */
    this.inputs = new Map();

    // These follow from the state, with its defaults filled in.
    this.view = this.frames = this.lanes = '';
    /** @type {ThreadGroup|undefined} */
    this.group = undefined;
    /** @type {TimeRange|null} */
    this.range = null;
    this.functionId = -1;
    this.root = this.zoomed = new Frame(profile, null, 0);
    /** @type {Chart|null} */
    this.chart = null;
    /** @type {FunctionRow[]} */
    this.functions = [];

    this.graph = new Graph(profile, frame => this.choose(frame));
    this.timeline = profile.samples && new Timeline(profile, profile.samples, go);
    this.table = new FunctionTable(profile, go);
    this.details = new Details(profile, go);
    this.search = new Search(profile);
    this.controls = new Controls(this);
    addEventListener('hashchange', () => {
      this.state = readAddress();
      this.gesture = '';
      this.update();
    });
    this.setTheme(matchMedia('(prefers-color-scheme: dark)').matches);
  }

  /** @param {Partial<State>} change */
  go(change, gesture = '') {
    // A zoom is a path from the root, which in these views is the function.
    const isRerooted =
        change.function && change.function !== this.state.function && this.isAboutFunction;
    this.state = {...this.state, ...isRerooted ? {zoom: ''} : {}, ...change};
    this.update();
    writeAddress(this.state, !!gesture && gesture === this.gesture);
    this.gesture = gesture;
  }

  get isAboutFunction() {
    return this.view === 'callers' || this.view === 'callees';
  }

  /**
   * Whether a part's inputs differ from those of the last call for it.
   * @param {string} part
   * @param {...unknown} inputs
   */
  isStale(part, ...inputs) {
    const text = JSON.stringify(inputs), isStale = this.inputs.get(part) !== text;
    this.inputs.set(part, text);
    return isStale;
  }

  /** The address is anybody's text, so what the profile does not have falls back on its default. */
  resolveState() {
    const {state, profile} = this, {packed, labels} = profile;
    const hasManyProcesses =
        profile.processGroups.length > 1 && profile.threadGroups.length > FEW_THREADS;
    const label = state.function ? labels.names.lastIndexOf(state.function) : -1;
    profile.value =
        profile.valueChoices.find(({name}) => name === state.value) ?? profile.valueChoices[0];
    profile.comparison = packed.comparison &&
        new Comparison(packed.comparison, state.compare ? state.compare === 'amounts' : undefined);
    profile.side = !packed.comparison ? 'after' :
        SIDES.includes(state.side)    ? state.side :
                                        'change';
    this.frames =
        (packed.trees.find(({frames}) => frames === state.frames) ?? packed.trees[0]).frames;
    this.group = packed.comparison ? undefined : profile.findGroup(state.thread);
    this.range = state.range && this.timeline && this.timeline.fit(...state.range);
    this.lanes = ['threads', 'processes', 'none'].includes(state.lanes) ? state.lanes :
        hasManyProcesses                                                ? 'processes' :
                                                                          'threads';
    this.functionId = label > 0 ? labels.functions[label] : -1;
    this.view = VIEWS.includes(state.view) ? state.view : 'graph';
    if (this.view === 'chart' ? !profile.samples : this.isAboutFunction && label <= 0)
      this.view = 'graph';
  }

  update() {
    this.resolveState();
    const {profile, state, view, frames, group, range, functionId} = this;
    if (this.isStale('threads', profile.value.name)) this.controls.listThreads();
    if (this.isStale('weights', profile.value.name, frames, group?.key, range))
      profile.weigh(frames, group, range);
    const shown = [this.inputs.get('weights'), profile.side, profile.comparison?.isAbsolute];
    if (this.isStale('search', shown, state.search)) this.search.find(state.search);
    if (this.isStale('legend', shown, isDark())) this.controls.showLegend();
    this.controls.reflect();
    element('selection').textContent =
        amountText(profile.shown(profile.total.at(0)), profile.value.unit) +
        (range ? ` from ${secondsText(range[0])} to ${secondsText(range[1])}` : '');
    element('scroller').hidden = view === 'table';
    element('functions').hidden = view !== 'table';
    element('chart-axis').hidden = view !== 'chart';
    element('details').hidden = functionId < 0;
    element('copy-stack').hidden = view === 'table';
    element('tooltip').hidden = true;
    if (this.timeline) this.updateTimeline(this.timeline);
    if (functionId >= 0 && this.isStale('details', shown, functionId))
      this.details.showSoon(functionId);
    if (view === 'table')
      this.updateTable(shown);
    else if (view === 'chart' && this.timeline)
      this.updateChart(this.timeline, shown);
    else
      this.updateGraph(shown);
  }

  /** @param {Timeline} timeline */
  updateTimeline(timeline) {
    const {profile, lanes} = this;
    timeline.group = this.group;
    timeline.range = this.range;
    if (this.isStale('lanes', profile.value.name, lanes)) {
      const groups = lanes === 'none' ?
          [] :
          profile.rank(lanes === 'threads' ? profile.threadGroups : profile.processGroups);
      // A single lane would repeat the overview.
      timeline.setLanes(groups.length > 1 ? groups : []);
    }
    if (this.isStale('bins', profile.value.name, lanes, this.group?.key)) timeline.fillBins();
    if (this.isStale('timeline', this.range, isDark())) timeline.draw();
  }

  /** @param {unknown[]} shown */
  updateTable(shown) {
    const {state, search: {matches}} = this;
    element('caption').textContent = element('status').textContent = '';
    if (this.isStale('functions', shown)) this.functions = listFunctions(this.profile);
    if (this.isStale('table', shown, state.search, state.sort, isDark()))
      this.table.show(this.functions.filter(({id}) => !matches || matches.flags[id]), state.sort);
    this.table.mark(this.functionId);
  }

  /**
   * @param {Timeline} timeline
   * @param {unknown[]} shown
   */
  updateChart(timeline, shown) {
    const {profile, group} = this, range = timeline.shownRange;
    if (this.isStale('chart', profile.value.name, this.frames, group?.key)) {
      const thread = profile.rank(profile.threadGroups)
                         .find(({threads}) => !group || group.threads.includes(threads[0]));
      this.chart = thread ? new Chart(profile, timeline.samples, thread) : null;
    }
    element('caption').textContent = !this.chart ?
        '' :
        `${this.chart.thread.title}${
            this.chart.thread.key === group?.key || profile.threadGroups.length < 2 ?
                '' :
                ', the busiest thread. Choose another above.'}`;
    if (!this.isStale('graph', shown, 'chart', this.state.search, isDark())) return;
    this.graph.show(width => {
      element('chart-axis').style.width = width + 'px';
      drawAxis(freshContext(canvasElement('chart-axis')), range);
      return this.chart?.layOut(range, width) ?? {rows: [], thin: []};
    }, null, this.search.matches);
  }

  /** @param {unknown[]} shown */
  updateGraph(shown) {
    const {profile, state, view, functionId} = this;
    /** @type {Record<string, () => Frame>} */
    const roots = {
      graph: () => new NodeFrame(profile, null, 0),
      inverted: () => CallerFrame.ofAll(profile),
      callers: () => CallerFrame.ofFunction(profile, functionId),
      callees: () => CalleeFrame.ofFunction(profile, functionId),
    };
    if (this.isStale('root', shown, view, this.isAboutFunction && functionId))
      this.root = roots[view]();
    const zoomed = this.zoomed = this.root.follow(state.zoom ? state.zoom.split('.') : []);
    element('caption').textContent = !this.isAboutFunction ?
        '' :
        `${view === 'callers' ? 'Callers' : 'Callees'} of ${state.function}`;
    if (this.isStale('graph', this.inputs.get('root'), state.zoom, state.search, isDark()) ||
        !this.graph.selected)
      this.graph.show(width => layOutByWeight(zoomed, width), zoomed, this.search.matches);
    else
      this.graph.select(this.graph.selected);
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.classList.toggle('dark', dark);
    this.update();
  }

  /** The name of the function that keys act on. */
  get subject() {
    const id = this.view === 'table' ? this.table.focused?.id : this.graph.selected?.label;
    return id ? this.profile.labels.names[id] : this.state.function;
  }

  /** @param {number[]} labels */
  zoomText(labels) {
    return labels.map(label => labelToken(this.profile.labels, label)).join('.');
  }

  /** @param {Frame} frame */
  choose(frame) {
    const zoom = this.zoomText(frame.path().slice(1).map(({label}) => label));
    const name = frame.label && this.profile.labels.kinds[frame.label] < FIRST_GROUPING_KIND ?
        frame.name :
        '';
    if (frame instanceof ChartFrame)
      this.go({range: this.timeline?.fit(...frame.range), function: name});
    else
      this.go(this.isAboutFunction ? {zoom} : {zoom, function: name});
  }

  /** @param {string} key */
  moveSelection(key) {
    this.graph.canvas.focus();
    this.graph.move(key);
    if (this.functionId >= 0 && !this.isAboutFunction) this.go({function: this.subject}, 'move');
  }

  /** @param {string} view */
  showView(view) {
    const needsFunction = view === 'callers' || view === 'callees';
    const name = needsFunction && !this.state.function ? this.subject : this.state.function;
    if (needsFunction ? !name : element('view-' + view).hidden) return;
    // The table and the chart have no zoom, so the flame graph's can wait for the user's return.
    const keepsZoom = view === this.view ||
        [view, this.view].every(each => ['graph', 'table', 'chart'].includes(each));
    this.go({view: view === 'graph' ? '' : view, function: name, ...keepsZoom ? {} : {zoom: ''}});
  }

  toggleDetails() {
    const isOpen = this.functionId >= 0;
    this.go({
      function: isOpen ? '' : this.subject,
      ...isOpen && this.isAboutFunction ? {view: '', zoom: ''} : {}
    });
    if (isOpen) this.focusStage();
  }

  focusStage() {
    if (this.view === 'table')
      this.table.move(0);
    else
      this.graph.canvas.focus();
  }

  findFunction() {
    this.go({
      view: '',
      zoom: '',
      search: `^${this.state.function.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`
    });
  }

  /** @param {number} step */
  visitMatch(step) {
    const {tree} = this.profile, node = this.search.advance(step);
    if (node)
      this.go(
          {view: '', zoom: this.zoomText(tree.path(node).map(each => tree.label[each]))}, 'match');
  }

  /** @param {string} text */
  copy(text) {
    if (text)
      element('status').textContent =
          copyText(text) ? 'Copied.' : 'The browser does not allow copying.';
  }

  copyStack() {
    if (this.view !== 'table')
      this.copy(this.graph.selected?.stack().map(({name}) => name).join('\n') ?? '');
  }

  undo() {
    const {state, view} = this;
    if (state.zoom && view !== 'table' && view !== 'chart')
      this.go({zoom: '', ...this.isAboutFunction ? {} : {function: ''}});
    else if (state.search)
      this.go({search: ''});
    else
      this.go(
          state.range ? {range: null} : {function: '', ...this.isAboutFunction ? {view: ''} : {}});
  }

  reset() {
    this.go({
      zoom: '',
      search: '',
      thread: '',
      range: null,
      function: '',
      ...this.isAboutFunction ? {view: ''} : {}
    });
  }
}

new Page(new Profile(JSON.parse(element('data').textContent ?? '')));
