package replay

import (
	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// gatherSize is the size, by [bundle.Size], to which past reports are gathered.
const gatherSize = bundle.MaxSize / 4

// A gatherer joins the reports of many small entries, so that each wait for the broker serves many.
type gatherer struct {
	send    func([]*envelope.Report) error
	reports []*envelope.Report
	size    int
}

// add reports whether it has sent all that was added.
func (g *gatherer) add(reports []*envelope.Report) (sent bool, err error) {
	for _, r := range reports {
		g.reports, g.size = append(g.reports, r), g.size+bundle.Size(r)
	}
	if g.size < gatherSize {
		return false, nil
	}
	return true, g.flush()
}

func (g *gatherer) flush() error {
	reports := g.reports
	g.reports, g.size = nil, 0
	if len(reports) == 0 {
		return nil
	}
	return g.send(reports)
}
