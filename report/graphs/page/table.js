// Every function with its self and total weight.

const ROWS_AT_A_TIME = 200;
const COLUMNS = ['self', 'total', 'name'];

/** @param {string} colour */
function swatch(colour) {
  const square = document.createElement('i');
  square.className = 'swatch';
  square.style.background = colour;
  return square;
}

class FunctionTable {
  /**
   * @param {Profile} profile
   * @param {(label: number) => void} onChoose
   */
  constructor(profile, onChoose) {
    this.profile = profile;
    this.onChoose = onChoose;
    this.order = 'self';
    /** @type {FunctionRow[]} */
    this.rows = [];
    this.body = /** @type {HTMLTableSectionElement} */ (element('rows'));
    element('more').addEventListener('click', () => this.addRows());
    for (const column of COLUMNS) {
      element('sort-' + column).addEventListener('click', () => {
        this.order = column;
        this.sort();
      });
    }
  }

  /** @param {Uint8Array|null} matches */
  show(matches) {
    this.rows = this.profile.functions().filter(row => !matches || matches[row.label]);
    this.sort();
  }

  sort() {
    const names = this.profile.names;
    /** @type {(row: FunctionRow) => number} */
    const key = row =>
        Math.abs(this.order === 'self' ? row.self - row.selfBefore : row.total - row.totalBefore);
    this.rows.sort(
        this.order === 'name' ? (a, b) => names[a.label] < names[b.label] ? -1 : 1 :
                                (a, b) => key(b) - key(a) || b.total - a.total);
    for (const column of COLUMNS) {
      const heading = /** @type {HTMLElement} */ (element('sort-' + column).parentElement);
      heading.ariaSort = column !== this.order ? null :
          column === 'name'                    ? 'ascending' :
                                                 'descending';
    }
    this.body.replaceChildren();
    this.addRows();
  }

  /**
   * @param {HTMLTableCellElement} cell
   * @param {number} weight
   * @param {number} before
   */
  fillFigure(cell, weight, before) {
    const profile = this.profile, count = document.createElement('span');
    count.className = 'count';
    count.textContent = profile.info.isChange ? profile.signedShare(weight - before) :
                                                profile.amount(weight).replace(/ samples?/, '');
    cell.className = 'bar';
    cell.style.setProperty('--share', profile.share(weight));
    cell.append(profile.share(weight), count);
  }

  addRows() {
    const shown = this.body.rows.length;
    for (const row of this.rows.slice(shown, shown + ROWS_AT_A_TIME)) {
      const line = this.body.insertRow(), name = this.profile.names[row.label];
      this.fillFigure(line.insertCell(), row.self, row.selfBefore);
      this.fillFigure(line.insertCell(), row.total, row.totalBefore);
      line.insertCell().append(swatch(kindColour(this.profile.kinds[row.label], 0.3)), name);
      line.title = name;
      line.tabIndex = 0;
      line.addEventListener('click', () => this.onChoose(row.label));
    }
    element('more').hidden = this.body.rows.length === this.rows.length;
  }
}
