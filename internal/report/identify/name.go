package identify

import (
	"path"
	"regexp"
	"strings"
	"time"
)

var (
	// nameTime is the first field that reads yyyyMMddHH[mm[ss]].
	nameTime    = regexp.MustCompile(`_((?:19|20)\d{8}(?:\d\d){0,2})(?:[-_.]|$)`)
	nameStation = regexp.MustCompile(`^[TWZ]_(?:.*_)?(?:I_([A-Z0-9]{4,9})|(?:[^_]{2,}|` +
		`[^C_])_([A-Z\d]\d{4}))(?:-REG)?$`)
	nameBulletin = regexp.MustCompile(`^A_([A-Z]{4}\d\d)(?:_|[A-Z0-9]{4}(?:(\d{6})([A-Z]{3})?_)?)`)
	nameShortII  = regexp.MustCompile(`^A_([A-Z]{4}\d?)[A-Z]{4}(\d{6})([A-Z]{3})?_`)
	nameWIGOS    = regexp.MustCompile(`^WIGOS_(?:0-2000\d-0-(\d{5})|` +
		`(\d+-\d+-\d+-[A-Z0-9]+))_(\d{4}-?\d\d-?\d\dT\d\d(?::?\d\d){0,2})?`)
	nameMarks = regexp.MustCompile(`(?:_PQC)?(?:-(CC[A-X]))?(?:_PQC)?((?:\.[A-Z0-9]+)*)$`)
	lettered  = regexp.MustCompile(`^[A-Z]\d{4}$`)
)

// fileName is what a file's name tells.
type fileName struct {
	plain    string // in capitals, without _PQC and the correction mark, as the catalog's patterns are
	unpacked string // plain, without the ending that compression adds
	class    string // the word after Z_, T_ or W_
	station  string
	national bool // it follows the Z convention, and so names its kind of data
	regional bool
	time     time.Time
	regular  bool // it follows a convention, so its time is more than digits that read as one
	mark     string
	heading  heading // of a bulletin, whose time is when it was filed
}

func parseName(name string) fileName {
	name = strings.ToUpper(name)
	marks := nameMarks.FindStringSubmatch(name) // matches every name, if only at its end
	n := fileName{plain: strings.TrimSuffix(name, marks[0]) + marks[2], mark: marks[1]}
	n.unpacked = withoutCompression(n.plain)
	if m := nameWIGOS.FindStringSubmatch(name); m != nil {
		n.station, n.regular = m[1]+m[2], true
		n.time = parseDigits(strings.NewReplacer("-", "", "T", "", ":", "").Replace(m[3]))
		return n
	}
	n.heading = headingInName(name)
	flag, rest, _ := strings.Cut(name, "_")
	if flag == "Z" || flag == "T" || flag == "W" {
		n.class, _, _ = strings.Cut(rest, "_")
	}
	at := nameTime.FindStringSubmatchIndex(name)
	if at == nil {
		return n
	}
	n.time = parseDigits(name[at[2]:at[3]])
	if m := nameStation.FindStringSubmatch(name[:at[0]]); m != nil {
		n.station = m[1] + m[2]
	}
	n.national = strings.HasPrefix(name, "Z_") && !strings.HasPrefix(name, "Z__")
	hasOriginator := strings.Contains(name[:at[0]], "_C_") || n.station != ""
	n.regular = n.national || len(flag) == 1 && hasOriginator
	n.regional = strings.HasSuffix(name[:at[0]], "-REG") || lettered.MatchString(n.station)
	return n
}

func headingInName(name string) heading {
	m := nameBulletin.FindStringSubmatch(name)
	if m == nil {
		m = nameShortII.FindStringSubmatch(name)
	}
	if m == nil {
		return heading{}
	}
	return heading{kind: m[1], dayTime: m[2], mark: m[3]}
}

func withoutCompression(name string) string {
	switch extension := path.Ext(name); extension {
	case ".GZ", ".BZ2", ".XZ", ".ZIP", ".Z":
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// parseDigits reads yyyyMMddHH[mm[ss]], and gives the zero time for what is no date.
func parseDigits(digits string) time.Time {
	const layout = "20060102150405"
	t, err := time.Parse(layout[:min(len(digits), len(layout))], digits)
	if err != nil || t.Year() < 1900 {
		return time.Time{}
	}
	return t
}
