package deliver

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/metrelay/metrelay/envelope"
)

// maxSegment leaves room, under the usual 255 bytes, for the mark that tells two reports of one path apart.
const maxSegment = 230

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// A template gives a report's path below the folder, one element at a time, so that no value can add a level.
type template []string

// timeLayout spells one part of the observation time, and is "" for any other name.
func timeLayout(name string) string {
	return map[string]string{"yyyy": "2006", "MM": "01", "dd": "02", "HH": "15", "mm": "04"}[name]
}

func parseTemplate(text string) (template, error) {
	headers := envelope.HeaderNames()
	for _, found := range placeholder.FindAllString(text, -1) {
		if name := strings.Trim(found, "{}"); timeLayout(name) == "" && !slices.Contains(headers[:], name) {
			return nil, fmt.Errorf("the path %q: %s is unknown; there are yyyy, MM, dd, HH, mm, %s",
				text, found, strings.Join(headers[:], ", "))
		}
	}
	switch plain := placeholder.ReplaceAllString(text, "x"); {
	case plain == text:
		return nil, fmt.Errorf("the path %q names no header, so all reports would share one file; try {FileName}", text)
	case strings.ContainsAny(plain, "{}"):
		return nil, fmt.Errorf("the path %q has a brace without its partner", text)
	case !filepath.IsLocal(plain) || strings.HasSuffix(plain, "/"):
		return nil, fmt.Errorf("the path %q must name a file below the folder, as {TYPE}/{FileName} does", text)
	}
	return strings.Split(path.Clean(filepath.ToSlash(text)), "/"), nil
}

func (t template) path(r *envelope.Report) string {
	observed, _ := envelope.ParseTime(cmp.Or(r.OTime, r.SendTime)) // A valid report's times parse.
	segments := make([]string, len(t))
	for i, part := range t {
		segments[i] = safeName(placeholder.ReplaceAllStringFunc(part, func(found string) string {
			name := strings.Trim(found, "{}")
			if layout := timeLayout(name); layout != "" {
				return observed.Format(layout)
			}
			return r.Get(name)
		}))
	}
	return path.Join(segments...)
}

// safeName makes text one visible file name that Linux and Windows both take.
func safeName(text string) string {
	var b strings.Builder
	for i, c := range []byte(text) {
		edge := i == 0 && c == '.' || i == len(text)-1 && (c == '.' || c == ' ')
		if edge || c < ' ' || strings.IndexByte(`/\:*?"<>|`, c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	name := b.String()
	if !filepath.IsLocal(name) { // Empty, or on Windows a device such as NUL.
		name = "_" + name
	}
	if len(name) > maxSegment {
		name = strings.ToValidUTF8(name[:maxSegment-50]+"~"+envelope.Digest([]byte(name))[:16]+"~"+name[len(name)-30:],
			"")
	}
	return name
}
