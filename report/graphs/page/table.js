// Every function, with its self and total weight.

const ROWS_AT_A_TIME = 200;

/** @typedef {{id: number, self: Amounts, total: Amounts}} FunctionRow */

/**
 * `rank` orders the rows, the highest first. An optional column is left out of a narrow table.
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {string} className
 * @property {(row: FunctionRow) => HTMLElement} cell
 * @property {(row: FunctionRow) => number} [rank]
 */

/**
 * A recursive function counts once for each stack in its total.
 * @param {Profile} profile
 * @returns {FunctionRow[]}
 */
function listFunctions(profile) {
  const {tree, labels} = profile, countedUpTo = new Int32Array(labels.names.length);
  const rows = labels.names.map((_, id) => ({id, self: new Amounts(), total: new Amounts()}));
  for (let node = 1; node < tree.count; node++) {
    const row = rows[labels.functions[tree.label[node]]];
    row.self.add(profile.self, node);
    if (node < countedUpTo[row.id]) continue;
    row.total.add(profile.total, node);
    countedUpTo[row.id] = tree.end[node];
  }
  // In other tools' folded stacks, the frame that is read as the process may be a function.
  return rows.filter(
      row => profile.size(labels.kinds[row.id] < FIRST_GROUPING_KIND ? row.total : row.self));
}

class FunctionTable {
  /**
   * @param {Profile} profile
   * @param {(change: Partial<State>, gesture?: string) => void} go
   */
  constructor(profile, go) {
    this.profile = profile;
    this.go = go;
    /** @type {FunctionRow[]} */
    this.rows = [];
    /** @type {Column[]} */
    this.columns = [];
    this.current = -1;
    this.body = /** @type {HTMLTableSectionElement} */ (element('rows'));
    element('more').addEventListener('click', () => this.addRows());
  }

  /**
   * @param {string} key
   * @param {string} heading
   * @param {(row: FunctionRow) => number} rank
   * @param {number} whole
   * @returns {Column}
   */
  weightColumn(key, heading, rank, whole, className = '') {
    const cell = (/** @type {FunctionRow} */ row) => {
      const share = shareText(rank(row), whole);
      const made = make(
          'td', 'bar ' + className, share,
          make('span', 'count', bareAmountText(rank(row), this.profile.value.unit)));
      made.style.setProperty('--share', share);
      return made;
    };
    return {key, heading, className, rank, cell};
  }

  /**
   * @param {'self'|'total'} key
   * @param {string} heading
   * @param {Comparison} comparison
   * @returns {Column}
   */
  changeColumn(key, heading, comparison) {
    const {unit} = this.profile.value;
    const cell = (/** @type {FunctionRow} */ {[key]: {before, weight}}) => {
      const verdict = comparison.verdict(before, weight),
            noise = comparison.sizeText(comparison.noise(before, weight), unit);
      return !before && !weight ?
          make('td', 'change') :
          make(
              'td', 'change ' + verdict, comparison.changeText(before, weight, unit),
              make('span', 'count', `± ${noise} ${verdict}`));
    };
    return {
      key,
      heading,
      className: 'change',
      cell,
      rank: row => Math.abs(comparison.change(row[key].before, row[key].weight))
    };
  }

  /**
   * @param {string} order In a diff, the amounts are those of the column that orders the rows.
   * @returns {Column[]}
   */
  listColumns(order) {
    const {profile} = this, {change, labels} = profile, whole = profile.total.at(0);
    /** @type {Column} */
    const name = {
      key: 'name',
      heading: 'Function',
      className: 'name',
      cell: ({id}) =>
          make('td', 'name', swatch(categoryColour(categoryOf(labels, id))), labels.names[id]),
    };
    if (change) {
      const [key, heading] = /** @type {['self'|'total', string]} */ (
          order.startsWith('total') ? ['total', 'Total'] : ['self', 'Self']);
      const rate = change.packed.rate;
      return [
        this.weightColumn(
            key + '-before', heading + ' before', row => row[key].before * rate,
            whole.before * rate, 'optional'),
        this.weightColumn(
            key + '-after', heading + ' after', row => row[key].weight, whole.weight, 'optional'),
        this.changeColumn('self', 'Self change', change),
        this.changeColumn('total', 'Total change', change), name
      ];
    }
    const waits = profile.hasWaits && whole.waiting < whole.weight ?
        [
          this.weightColumn(
              'running', 'Running', ({total}) => total.weight - total.waiting, whole.weight,
              'optional'),
          this.weightColumn(
              'waiting', 'Waiting', ({total}) => total.waiting, whole.weight, 'optional waiting'),
        ] :
        [];
    return [
      this.weightColumn('self', 'Self', row => profile.shown(row.self), profile.shown(whole)),
      this.weightColumn('total', 'Total', row => profile.shown(row.total), profile.shown(whole)),
      ...waits, name
    ];
  }

  /**
   * @param {FunctionRow[]} rows
   * @param {string} order
   */
  show(rows, order) {
    const columns = this.columns = this.listColumns(order), {names} = this.profile.labels;
    const sorted =
              columns.find(({key}) => key === order) ?? columns.find(({key}) => key === 'self'),
          rank = sorted?.rank;
    const hadFocus = element('columns').contains(document.activeElement);
    this.rows = rows.sort(
        rank ? (a, b) => rank(b) - rank(a) || b.total.weight - a.total.weight :
               (a, b) => names[a.id] < names[b.id] ? -1 : 1);
    element('columns').replaceChildren(...columns.map(column => {
      const button = make('button', '', column.heading),
            heading = make('th', column.className, button);
      button.id = 'sort-' + column.key;
      button.addEventListener('click', () => this.go({sort: column.key}));
      if (column === sorted) heading.ariaSort = rank ? 'descending' : 'ascending';
      return heading;
    }));
    if (hadFocus) element('sort-' + sorted?.key).focus();
    this.body.replaceChildren();
    this.addRows();
  }

  addRows() {
    const shown = this.body.rows.length, {names} = this.profile.labels;
    for (const row of this.rows.slice(shown, shown + ROWS_AT_A_TIME)) {
      const line = this.body.insertRow();
      line.append(...this.columns.map(column => column.cell(row)));
      line.title = names[row.id];
      // The arrow keys reach the others.
      line.tabIndex = line.sectionRowIndex ? -1 : 0;
      line.addEventListener('click', () => this.go({function: names[row.id]}));
    }
    element('more').hidden = this.body.rows.length === this.rows.length;
    this.mark(this.current);
  }

  /** @param {number} id */
  mark(id) {
    this.current = id;
    for (const line of this.body.rows)
      line.ariaCurrent = String(this.rows[line.sectionRowIndex].id === id);
  }

  /** @returns {FunctionRow|undefined} */
  get focused() {
    return this.rows[Array.from(this.body.rows).findIndex(line => line === document.activeElement)];
  }

  /** @param {number} step */
  move(step) {
    const index = this.focused ? this.rows.indexOf(this.focused) + step : 0;
    if (index >= this.body.rows.length) this.addRows();
    this.body.rows[index]?.focus();
  }
}
