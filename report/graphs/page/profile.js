// The profile that page_data.c embeds, and its weights under the choices that the user has made.

/**
 * @typedef {object} ValueType
 * @property {string} name
 * @property {string} unit
 * @property {number} period In microseconds, as all times are. 0 unless it is a clock.
 * @property {boolean} isShown
 * @property {boolean} isSpan A sample stands for the time, of its weight, that ends at it.
 * @property {boolean} isWait
 */

/**
 * A total is the weight of one thread, stack and value type. Long lists are for class Numbers.
 * @typedef {object} PackedProfile
 * @property {string} title
 * @property {string} event
 * @property {string} description
 * @property {string} descriptionBefore
 * @property {number} duration
 * @property {PackedComparison|null} comparison
 * @property {ValueType[]} values
 * @property {{pid: number, tid: number, title: string, process: string}[]} threads
 * @property {number} totalCount
 * @property {string} totals For each: its thread, its value type and its weight.
 * @property {string} before The weight of each of the baseline's totals.
 * @property {(PackedTree & {frames: string, leaves: string})[]} trees One for each choice of
 *     frames. `leaves` has the node of each of the baseline's totals, and then of each total.
 * @property {PackedLines} lines
 * @property {string} [samples] See class Samples.
 * @property {number} [sampleCount]
 * @property {number} [resolution] Times are multiples of it, but for those of spans.
 */

/** @typedef {{key: string, title: string, threads: number[]}} ThreadGroup */
/** @typedef {{name: string, unit: string, types: boolean[]}} ValueChoice */
/** @typedef {[number, number]} TimeRange From, and up to but not including. */

/** What a frame or a function weighs: in all, in the baseline, and in waits. */
class Amounts {
  constructor() {
    this.weight = this.before = this.waiting = 0;
  }

  /**
   * @param {Weights} weights
   * @param {number} index
   */
  add(weights, index) {
    this.weight += weights.weight[index];
    if (weights.before) this.before += weights.before[index];
    if (weights.waiting) this.waiting += weights.waiting[index];
    return this;
  }
}

/**
 * The same three for each node of a tree, or each function. A list is null if the profile has no
 * such weights.
 */
class Weights {
  /**
   * @param {Float64Array} weight
   * @param {Float64Array|null} before
   * @param {Float64Array|null} waiting
   */
  constructor(weight, before, waiting) {
    this.weight = weight;
    this.before = before;
    this.waiting = waiting;
  }

  /** @param {(list: Float64Array) => Float64Array} change */
  map(change) {
    return new Weights(
        change(this.weight), this.before && change(this.before),
        this.waiting && change(this.waiting));
  }

  /**
   * @param {number} index
   * @param {Weights} other
   * @param {number} source An index in `other`.
   * @param {number} factor
   */
  addFrom(index, other, source, factor) {
    this.weight[index] += factor * other.weight[source];
    if (this.before && other.before) this.before[index] += factor * other.before[source];
    if (this.waiting && other.waiting) this.waiting[index] += factor * other.waiting[source];
  }

  /** @param {number} index */
  at(index) {
    return new Amounts().add(this, index);
  }
}

class Profile {
  /** @param {PackedProfile & PackedLabels} packed */
  constructor(packed) {
    const numbers = new Numbers(packed.totals), count = packed.totalCount;
    this.packed = packed;
    this.labels = new Labels(packed);
    this.totals = {
      thread: new Int32Array(count),
      value: new Uint8Array(count),
      weight: new Float64Array(count)
    };
    for (let i = 0; i < count; i++) {
      this.totals.thread[i] = numbers.next();
      this.totals.value[i] = numbers.next();
      this.totals.weight[i] = numbers.next();
    }
    this.baseline = new Numbers(packed.before).rest();
    this.samples = packed.samples === undefined ? null : new Samples(packed, this.totals.value);
    this.valueChoices = this.listValues();
    this.threadGroups = this.groupThreads('t');
    this.processGroups = this.groupThreads('p');
    /** @type {Map<string, {tree: Tree, leaves: Float64Array}>} */
    this.trees = new Map();

    // The rest follows the user's choices.
    this.value = this.valueChoices[0];
    /** @type {Comparison|null} */
    this.comparison = null;
    this.side = 'after';
    /** The weight of each total that passes the filter. */
    this.passing = new Float64Array(count);
    this.tree = new Tree({nodeCount: 1, nodes: ''});
    /** @type {Float64Array} The node of each total. */
    this.leaves = new Float64Array();
    this.self = this.total = new Weights(new Float64Array(1), null, null);
  }

  /** @returns {ValueChoice[]} First what the command line chose. */
  listValues() {
    const {values, event} = this.packed;
    /** @type {(name: string, test: (type: ValueType) => boolean) => ValueChoice} */
    const choice = (name, test) =>
        ({name, unit: values.find(test)?.unit ?? '', types: values.map(test)});
    const choices = [
      choice(event, type => type.isShown),
      choice('all time', type => type.unit === 'microseconds'),
      ...values.map(own => choice(own.name, type => type === own)),
    ];
    return choices.filter(
        (each, index) => !index ||
            each.unit &&
                index === choices.findIndex(other => `${other.types}` === `${each.types}`));
  }

  /**
   * @param {'t'|'p'} kind By thread, or by process.
   * @returns {ThreadGroup[]}
   */
  groupThreads(kind) {
    /** @type {Map<string, ThreadGroup>} */
    const groups = new Map();
    this.packed.threads.forEach(({pid, tid, title, process}, thread) => {
      const key = kind + (tid ? (kind === 't' ? tid : pid) : `-${thread}`);
      const group = groups.get(key) ?? {key, title: kind === 't' ? title : process, threads: []};
      groups.set(key, group).get(key)?.threads.push(thread);
    });
    return [...groups.values()];
  }

  /** @param {string} key */
  findGroup(key) {
    return (key[0] === 'p' ? this.processGroups : this.threadGroups)
        .find(group => group.key === key);
  }

  /**
   * The groups that have weight under the chosen value, the heaviest first. Running time goes
   * before waiting, of which idle threads have the most.
   * @param {ThreadGroup[]} groups
   */
  rank(groups) {
    const {thread, value, weight} = this.totals, count = this.packed.threads.length;
    const all = new Float64Array(count), busy = new Float64Array(count);
    for (let i = 0; i < weight.length; i++) {
      if (!this.value.types[value[i]]) continue;
      all[thread[i]] += weight[i];
      if (!this.packed.values[value[i]].isWait) busy[thread[i]] += weight[i];
    }
    /** @type {(group: ThreadGroup, weights: Float64Array) => number} */
    const sum = (group, weights) => group.threads.reduce((total, each) => total + weights[each], 0);
    return groups.map(group => ({...group, weight: sum(group, all), busy: sum(group, busy)}))
        .filter(group => group.weight)
        .sort((a, b) => b.busy - a.busy || b.weight - a.weight);
  }

  /**
   * A flag for each total, for whether it has the chosen value and one of those threads.
   * @param {number[]} [threads] All, if it is missing.
   */
  select(threads) {
    const wanted = new Uint8Array(this.packed.threads.length).fill(threads ? 0 : 1);
    const {thread, value} = this.totals, flags = new Uint8Array(thread.length),
                   {types} = this.value;
    threads?.forEach(each => wanted[each] = 1);
    for (let i = 0; i < flags.length; i++) flags[i] = types[value[i]] ? wanted[thread[i]] : 0;
    return flags;
  }

  /** Whether the chosen value has any waiting time. */
  get hasWaits() {
    return this.packed.values.some((type, id) => type.isWait && this.value.types[id]);
  }

  /**
   * @param {string} frames
   * @param {ThreadGroup|undefined} group
   * @param {TimeRange|null} range
   */
  weigh(frames, group, range) {
    const packed = this.packed.trees.find(each => each.frames === frames) ?? this.packed.trees[0];
    const {tree, leaves} = this.trees.get(frames) ??
        {tree: new Tree(packed), leaves: new Numbers(packed.leaves).rest()};
    const weights = range && this.samples ? this.samples.weighTotals(range) : this.totals.weight;
    const flags = this.select(group?.threads), nodes = () => new Float64Array(tree.count);
    const self =
        new Weights(nodes(), this.packed.comparison && nodes(), this.hasWaits ? nodes() : null);
    this.trees.set(frames, {tree, leaves});
    this.tree = tree;
    this.leaves = leaves.subarray(this.baseline.length);
    for (let i = 0; i < flags.length; i++) {
      const weight = this.passing[i] = flags[i] * weights[i];
      self.weight[this.leaves[i]] += weight;
      if (self.waiting && this.packed.values[this.totals.value[i]].isWait)
        self.waiting[this.leaves[i]] += weight;
    }
    for (let i = 0; self.before && i < this.baseline.length; i++)
      self.before[leaves[i]] += this.baseline[i];
    this.self = self;
    this.total = self.map(list => tree.sumUp(list.slice()));
  }

  /** The comparison, if the change is what is shown. */
  get change() {
    return this.side === 'change' ? this.comparison : null;
  }

  /**
   * The weight on the side that is shown.
   * @param {Amounts} amounts
   */
  shown(amounts) {
    return this.side === 'before' ? amounts.before * (this.packed.comparison?.rate ?? 1) :
                                    amounts.weight;
  }

  /**
   * How wide a frame is. For a change both sides count, so that code that vanished still has a box.
   * @param {Amounts} amounts
   */
  size(amounts) {
    return this.change ? amounts.weight + amounts.before * this.change.scale : this.shown(amounts);
  }

  /** @returns {(node: number) => number} The same for a node, without an object for each. */
  nodeSizer() {
    const {weight, before} = this.total,
                   ofAfter = this.size(Object.assign(new Amounts(), {weight: 1}));
    const ofBefore = this.size(Object.assign(new Amounts(), {before: 1}));
    return before ? node => weight[node] * ofAfter + before[node] * ofBefore : node => weight[node];
  }

  /** @param {Amounts} amounts */
  share(amounts) {
    return shareText(this.shown(amounts), this.shown(this.total.at(0)));
  }

  /**
   * Lines of text.
   * @param {Amounts} amounts
   * @param {Amounts} [self]
   */
  describe(amounts, self) {
    const {comparison, value: {unit}} = this, {weight, before, waiting} = amounts,
                              whole = this.total.at(0);
    /** @type {(part: number, all: number) => string} */
    const figure = (part, all) => `${shareText(part, all)} (${amountText(part, unit)})`;
    if (!comparison) {
      return [
        `Total ${figure(weight, whole.weight)}`,
        ...self?.weight ? [`Self ${figure(self.weight, whole.weight)}`] : [],
        ...waiting ? [`Running ${timeText(weight - waiting)}, waiting ${timeText(waiting)}`] : [],
      ];
    }
    const rate = comparison.packed.rate, verdict = comparison.verdict(before, weight);
    return [
      `Before ${figure(before * rate, whole.before * rate)}`,
      `After ${figure(weight, whole.weight)}`,
      `Change ${comparison.changeText(before, weight, unit)} ± ${
          comparison.sizeText(
              comparison.noise(before, weight),
              unit)}: ${verdict === 'noise' ? 'within noise' : verdict}`,
    ];
  }
}
