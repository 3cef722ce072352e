const NEAR_PX = 24;
const GESTURES = ["wheel", "touchmove", "pointerdown", "keydown"];

/** Keeps a list at its end as it grows, until the reader scrolls up, and again once they are back. */
export class Anchor {
  #scroller: HTMLElement | undefined;
  /** The list also scrolls itself while it measures rows. Only after a gesture can a move be the reader's. */
  #isHandled = false;

  constructor(
    public isDown: boolean,
    /** Whether the list's end is the real one. */
    private readonly isWhole: () => boolean,
  ) {}

  drop(): void {
    [this.isDown, this.#isHandled] = [true, false];
    this.#scroller?.scrollTo({ top: this.#scroller.scrollHeight });
  }

  lift(): void {
    this.isDown = false;
  }

  /** Gives what undoes it. */
  attach(scroller: HTMLElement): () => void {
    this.#scroller = scroller;
    const place = (): { top: number; gap: number } => ({
      top: scroller.scrollTop,
      gap: scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop,
    });
    let last = place();
    const look = (isMeasured: boolean): void => {
      const now = place();
      if (this.#isHandled && now.top < last.top && now.gap > Math.max(last.gap, 1)) this.lift();
      else if (now.top > last.top && now.gap < NEAR_PX) this.isDown = this.isWhole();
      if (this.isDown && now.gap > 1) {
        if (isMeasured) scroller.scrollTop = scroller.scrollHeight;
        else if (!this.#isHandled) lookOnceMeasured();
      }
      last = place();
    };
    // A scroll before the list has measured a tall new row would make it drop that row, and draw it again, for ever.
    const lookOnceMeasured = (): void => {
      sizes.unobserve(scroller);
      sizes.observe(scroller, { box: "border-box" });
    };
    const sizes = new ResizeObserver(() => look(true));
    for (const part of [scroller, ...scroller.querySelectorAll("[data-testid=virtuoso-item-list]")])
      sizes.observe(part, { box: "border-box" });
    const stop = new AbortController();
    const options = { passive: true, signal: stop.signal };
    const onGesture = (): void => {
      this.#isHandled = true;
    };
    scroller.addEventListener("scroll", () => look(false), options);
    for (const gesture of GESTURES) addEventListener(gesture, onGesture, options);
    return () => {
      sizes.disconnect();
      stop.abort();
    };
  }
}
