package envelope

import (
	"cmp"
	"regexp"
	"strings"
	"time"
)

var (
	// standardName matches a file name that itself states the source and the time.
	standardName   = regexp.MustCompile(`(?i)^(Z|WIGOS)_.+_\d{8}`)
	nameCorrection = regexp.MustCompile(`(?i)-CC([A-X])(\.|$)`)
	markCorrection = regexp.MustCompile(`^CC([A-X])$`)
)

// Observation is equal for two reports only when they are surely versions of one observation. Of those, a consumer
// keeps the one with the highest [Version]. If two have that version and their bytes differ, it keeps both.
//
// Under a name that is not a standard one, new contents may be another bulletin, so each is an observation of its own.
func (r *Report) Observation() string {
	name, mark, digest := r.FileName, strings.ToUpper(r.BBB), ""
	if standardName.MatchString(name) {
		name = nameCorrection.ReplaceAllString(name, "$2")
		mark = markCorrection.ReplaceAllString(mark, "")
	} else {
		digest = r.FileDigest()
	}
	observed, _ := ParseTime(r.OTime) // A report without OTime has the zero time.
	return strings.Join([]string{r.Code, r.Source(), observed.Format(time.RFC3339Nano), name, mark, digest}, "\x00")
}

// A Version ranks the reports of one [Report.Observation].
type Version struct {
	// Correction is the last letter of CCA to CCX, and "" for a first issue.
	Correction string
	// Sent is the report's SendTime.
	Sent time.Time
}

// Version returns the report's rank. The correction letter is that of BBB, or else that of the file name.
func (h *Header) Version() Version {
	var v Version
	v.Sent, _ = ParseTime(h.SendTime) // A valid report's SendTime parses.
	found := markCorrection.FindStringSubmatch(strings.ToUpper(h.BBB))
	if found == nil {
		found = nameCorrection.FindStringSubmatch(h.FileName)
	}
	if found != nil {
		v.Correction = strings.ToUpper(found[1])
	}
	return v
}

// Compare returns +1 if v replaces other, -1 if other replaces v, and 0 if they rank equally.
// The higher correction letter wins, then the later SendTime.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Correction, other.Correction), v.Sent.Compare(other.Sent))
}
