// The search: what it matches, and which match the user has come to.

class Search {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {Matches|null} */
    this.matches = null;
    /** The visited match's index in `matches.nodes`, and its place among them by weight. */
    this.index = this.position = -1;
  }

  /** @param {string} wanted */
  find(wanted) {
    const {profile} = this, found = wanted ? profile.labels.match(wanted) : null;
    const matches = this.matches = found && !found.error ? new Matches(profile, found.flags) : null;
    const before = matches && profile.change ?
        `, ${shareText(matches.amounts.before, profile.total.at(0).before)} before` :
        '';
    element('search').setAttribute('aria-invalid', String(!!found?.error));
    element('matched').textContent =
        matches ? `${profile.share(matches.amounts)} matched${before}` : found?.error ?? '';
    this.index = this.position = -1;
    this.showPosition();
  }

  showPosition() {
    const count = this.matches?.nodes.length ?? 0;
    element('previous').hidden = element('next').hidden = !count;
    element('position').textContent = !count ? '' :
        this.position < 0                    ? amountText(count, 'frames') :
                                               `${this.position + 1} of ${bareAmountText(count, '')}`;
  }

  /**
   * The node of the next lighter match or, for a step of -1, of the next heavier one. It is found
   * by a scan, as sorting a million matches would take too long.
   * @param {number} step
   * @returns {number|undefined}
   */
  advance(step) {
    const nodes = this.matches?.nodes ?? new Int32Array(), size = this.profile.nodeSizer();
    const wraps = this.position < 0 || this.position === (step > 0 ? nodes.length - 1 : 0);
    /** @type {(a: number, b: number) => boolean} */
    const precedes = (a, b) => step * (size(nodes[a]) - size(nodes[b]) || b - a) > 0;
    let best = -1;
    if (!nodes.length) return undefined;
    for (let each = 0; each < nodes.length; each++) {
      if ((wraps || precedes(this.index, each)) && (best < 0 || precedes(each, best))) best = each;
    }
    this.index = best;
    this.position = !wraps ? this.position + step : step > 0 ? 0 : nodes.length - 1;
    this.showPosition();
    return nodes[best];
  }
}
