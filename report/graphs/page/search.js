// The search: what it matches, and which match the user has come to.

class Search {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {Matches|null} */
    this.matches = null;
    /** @type {number[]|null} The matching nodes, the heaviest first, once they are visited. */
    this.tour = null;
    this.position = -1;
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
    this.tour = null;
    this.position = -1;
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
   * Returns the node of the next or the previous match, if there is any.
   * @param {number} step
   * @returns {number|undefined}
   */
  advance(step) {
    const {profile} = this;
    const tour = this.tour ??=
        (this.matches?.nodes ?? [])
            .map(node => ({node, size: profile.size(profile.total.at(node))}))
            .sort((a, b) => b.size - a.size)
            .map(({node}) => node);
    if (!tour.length) return undefined;
    this.position =
        (Math.max(this.position, -Math.max(step, 0)) + step + tour.length) % tour.length;
    this.showPosition();
    return tour[this.position];
  }
}
