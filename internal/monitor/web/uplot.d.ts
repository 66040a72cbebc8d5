// The part of page/uplot that the page uses.
declare class uPlot {
  constructor(options: uPlot.Options, data: [x: number[], ...y: (number | null)[][]], target: HTMLElement);
  destroy(): void;
}

declare namespace uPlot {
  interface Options {
    width: number;
    height: number;
    cursor?: { drag?: { x?: boolean } };
    scales?: Record<string, { range?: (plot: uPlot, min: number, max: number) => [min: number, max: number] }>;
    series: Series[];
    axes?: Axis[];
  }

  interface Series {
    label?: string;
    stroke?: string;
    width?: number;
    points?: { show?: boolean; size?: number; fill?: string };
    value?: (plot: uPlot, value: number | null) => string;
  }

  interface Axis {
    stroke?: string;
    size?: number;
    grid?: { stroke?: string; width?: number };
    ticks?: { show?: boolean };
    values?: (plot: uPlot, ticks: number[]) => string[];
  }
}
