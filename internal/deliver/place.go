package deliver

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/consumer"
)

// A placement finds one report's place among the files that map to the same plain path, which is the template's.
type placement struct {
	batch    *batch
	plain    string
	arriving *file
	latest   bool
	now      time.Time
}

// place adds a report to a batch, unless the folder holds it already or holds what replaces it.
func (f *Folder) place(b *batch, report consumer.File) error {
	r := report.Report
	arriving := &file{entry: entryOf(r), content: content{body: r.Body, path: report.Path}, size: r.Size()}
	if r.IsLarge() {
		arriving.Written = time.Now()
	}
	p := placement{
		batch: b, plain: f.template.path(r), arriving: arriving,
		latest: f.Latest, now: time.Now(),
	}
	b.noteFolders(p.plain)
	versions, err := p.versions()
	if err != nil {
		return err
	}
	var replaced []string
	for _, held := range versions {
		switch order := p.arriving.compare(held.entry, p.now); {
		case order < 0:
			f.log.Info().Msgf("%s holds a newer report than %s, which is passed over", held.name, r.UUID)
			return nil
		case order == 0 && held.Digest == p.arriving.Digest:
			f.log.Info().Msgf("%s holds the report %s already", held.name, r.UUID)
			return nil
		case order > 0 || p.latest:
			replaced = append(replaced, held.name)
		}
	}
	for _, name := range replaced {
		if err := b.remove(name); err != nil {
			return err
		}
	}
	return p.write()
}

// group is equal for the files of which only the newest is kept. It is "" if it is not known.
func (p placement) group(e entry) string {
	if p.latest {
		return e.Series
	}
	return e.Observation
}

// versions returns the files that the arriving report may replace, or be replaced by.
func (p placement) versions() (found []*file, err error) {
	e := p.arriving.entry
	stem, _ := p.split()
	names := p.batch.index.withPrefix(stem + "~" + p.group(e)[:12])
	// These are the names that the report may have without the index knowing its observation.
	names = append(names, p.plain, p.seriesName(e), p.reportName(e), p.reportName(entry{Digest: e.Digest}))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		held, err := p.batch.look(name, p.arriving)
		if err != nil {
			return nil, err
		}
		if held != nil && !held.foreign && p.isVersion(held.entry) {
			found = append(found, held)
		}
	}
	return found, nil
}

func (p placement) isVersion(held entry) bool {
	e := p.arriving.entry
	if !p.latest && e.Digest != held.Digest && e.clockDiffers(held, p.now) {
		return false // Their order is in doubt, so both are kept.
	}
	return p.group(e) == p.group(held) || e.matchesUnknown(held)
}

// write gives the plain path to the newer of the arriving report and the one that is there, and marks the other.
func (p placement) write() error {
	held, err := p.batch.look(p.plain, p.arriving)
	if err != nil {
		return err
	}
	if held != nil {
		if held.foreign || !p.displaces(held.entry) {
			return p.writeMarked(p.arriving)
		}
		if err := p.writeMarked(held); err != nil {
			return err
		}
	}
	return p.batch.write(&file{name: p.plain, entry: p.arriving.entry, content: p.arriving.content})
}

// displaces settles a tie by the digests, so that the order of arrival does not matter.
func (p placement) displaces(held entry) bool {
	e := p.arriving.entry
	return cmp.Or(e.compare(held, p.now), cmp.Compare(e.Digest, held.Digest),
		cmp.Compare(p.group(e), p.group(held))) > 0
}

func (p placement) writeMarked(f *file) error {
	name := p.reportName(f.entry)
	if p.latest && f.Series != "" {
		taken, err := p.batch.look(p.seriesName(f.entry), p.arriving)
		if err != nil {
			return err
		}
		if taken == nil {
			name = p.seriesName(f.entry)
		}
	}
	return p.batch.write(&file{name: name, entry: f.entry, content: f.content, marked: true})
}

// seriesName is the marked name that all reports of one code and station share.
func (p placement) seriesName(e entry) string {
	stem, extension := p.split()
	return stem + "~" + e.Series + extension
}

// reportName is the marked name of one report alone. Those of one group start alike.
func (p placement) reportName(e entry) string {
	stem, extension := p.split()
	return stem + "~" + cmp.Or(p.group(e), e.Digest)[:12] + "-" + e.Digest[:10] + extension
}

func (p placement) split() (stem, extension string) {
	extension = path.Ext(p.plain)
	return strings.TrimSuffix(p.plain, extension), extension
}
