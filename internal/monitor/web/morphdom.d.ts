// The part of page/morphdom that the page uses.
declare function morphdom(
  from: Node,
  to: Node,
  options: { childrenOnly: boolean; onBeforeElUpdated(from: HTMLElement, to: HTMLElement): boolean },
): Node;
