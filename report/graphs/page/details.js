// One function over all its frames: its figures, its callers, its callees and its hot lines.

const MOST_ENTRIES = 8;

class Details {
  /**
   * @param {Profile} profile
   * @param {(change: Partial<State>) => void} go
   */
  constructor(profile, go) {
    this.profile = profile;
    this.go = go;
    /** @type {Lines|null} */
    this.lines = null;
  }

  /** @param {number} id */
  show(id) {
    const {profile} = this, callers = CallerFrame.ofFunction(profile, id),
          callees = CalleeFrame.ofFunction(profile, id);
    const hadFocus = element('details').contains(document.activeElement);
    element('details-name').textContent = callers.name;
    element('details-figures').textContent = profile.describe(callers, callees.self).join('\n');
    this.fill('callers', callers.children, frame => this.frameEntry(frame, callers));
    this.fill('callees', callees.children, frame => this.frameEntry(frame, callers));
    this.lines ??= new Lines(profile);
    this.fill(
        'lines', profile.side === 'before' ? [] : this.lines.of(id), ({file, number, weight}) => {
          const entry = this.entry(
              'div', `${file.slice(file.lastIndexOf('/') + 1)}:${number}`, weight / callers.weight,
              this.figures(weight, callers.weight));
          entry.title = `${file}:${number}`;
          return entry;
        });
    if (hadFocus && !element('details').contains(document.activeElement))
      element('close-details').focus();
  }

  /**
   * @template Item
   * @param {string} id
   * @param {Item[]} items
   * @param {(item: Item) => HTMLElement} render
   */
  fill(id, items, render, most = MOST_ENTRIES) {
    const more = make('button', 'entry faint', `${items.length - most} more`);
    more.addEventListener('click', () => {
      this.fill(id, items, render, 10 * most);
      /** @type {HTMLElement} */ (element(id).children[most]).focus();
    });
    element(id).replaceChildren(
        ...items.slice(0, most).map(render), ...items.length > most ? [more] : [],
        ...items.length ? [] :
                          [make('div', 'entry faint', id === 'lines' ? 'None are known' : 'None')]);
  }

  /**
   * @param {number} weight
   * @param {number} whole That of the function.
   */
  figures(weight, whole) {
    return [
      make('span', 'figure faint', bareAmountText(weight, this.profile.value.unit)),
      make('span', 'figure', shareText(weight, whole))
    ];
  }

  /**
   * @param {string} tag
   * @param {string} name
   * @param {number} share From 0 to 1.
   * @param {HTMLElement[]} figures
   */
  entry(tag, name, share, figures) {
    const entry = make(tag, 'entry', make('span', 'name', name), ...figures);
    entry.title = name;
    entry.style.setProperty('--share', shareText(share, 1));
    return entry;
  }

  /**
   * @param {Frame} frame
   * @param {Frame} subject
   */
  frameEntry(frame, subject) {
    const {profile} = this, {change, value: {unit}} = profile, {before, weight} = frame;
    const figures = !change ? this.figures(profile.shown(frame), profile.shown(subject)) : [
      make(
          'span', 'figure faint',
          `${bareAmountText(before * change.packed.rate, unit)} → ${bareAmountText(weight, unit)}`),
      make(
          'span', 'figure ' + change.verdict(before, weight),
          change.changeText(before, weight, unit)),
    ];
    const entry = this.entry('button', frame.name, frame.size / subject.size, figures);
    entry.addEventListener('click', () => this.go({function: frame.name}));
    return entry;
  }
}
