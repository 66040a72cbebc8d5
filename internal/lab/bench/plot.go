package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A plot draws a row's figures, for both sides, against a number that grows from case to case.
type plot struct {
	axis    string
	xs      []float64
	results []Result // one for each of xs
	ours    string
}

type curve struct {
	name, style string
	ys          []float64
}

func (p plot) curves(figures []string) (curves []curve) {
	for i, figure := range figures {
		dash := fmt.Sprintf(` stroke-dasharray="6 %d"`, 5*i)
		ours, theirs := curve{
			name:  p.ours + ", " + figure,
			style: `stroke="#1f6fb2"` + dash,
		}, curve{
			name:  p.results[0].Baseline + ", " + figure,
			style: `stroke="#c8551b"` + dash,
		}
		for _, r := range p.results {
			line := r.Lines[slices.IndexFunc(r.Lines, func(l Line) bool { return l.Figure == figure })]
			ours.ys, theirs.ys = append(ours.ys, line.Metrelay.Median), append(theirs.ys, line.Baseline.Median)
		}
		curves = append(curves, ours, theirs)
	}
	return curves
}

func (p plot) write(dir, name string, figures ...string) error {
	const left, bottom, width, height = 70.0, 320.0, 540.0, 250.0
	curves, top := p.curves(figures), 1.0
	for _, c := range curves {
		top = max(top, slices.Max(c.ys))
	}
	unit := math.Pow(10, math.Ceil(math.Log10(top))-1)
	top = math.Ceil(top/unit) * unit
	x := func(v float64) float64 { return left + width*v/slices.Max(p.xs) }
	y := func(v float64) float64 { return bottom - height*v/top }

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 370" font-family="sans-serif" ` +
		`font-size="12"><rect width="640" height="370" fill="white"/>`)
	for i := range 5 {
		v := top * float64(i) / 4
		draw(`<path d="M%g %gh%g" stroke="#ddd"/><text x="%g" y="%g" text-anchor="end">%s</text>`,
			left, y(v), width, left-8, y(v)+4, number(v))
	}
	for _, v := range p.xs {
		draw(`<text x="%.1f" y="%g" text-anchor="middle">%g</text>`, x(v), bottom+18, v)
	}
	draw(`<text x="%g" y="%g" text-anchor="middle">%s</text>`, left+width/2, bottom+38, p.axis)
	for i, c := range curves {
		var points []string
		for j, v := range c.ys {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(p.xs[j]), y(v)))
		}
		keyX, keyY := left+float64(i%2)*width/2, 20+i/2*20
		draw(`<g fill="none" stroke-width="2" %s><polyline points="%s"/><path d="M%g %dh28"/></g><text x="%g" `+
			`y="%d">%s</text>`, c.style, strings.Join(points, " "), keyX, keyY, keyX+34, keyY+4, c.name)
	}
	draw("</svg>")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), []byte(svg.String()), 0o644)
}
