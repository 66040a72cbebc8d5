package envelope

import (
	"fmt"
	"time"
)

const (
	otimeLayout  = "20060102150405"
	stampLayout  = otimeLayout + ".000"
	dashedLayout = time.DateTime
)

// FormatOTime spells an observation time: yyyyMMddHHmmss in UTC.
func FormatOTime(t time.Time) string { return t.UTC().Format(otimeLayout) }

// FormatStamp spells SendTime, RelayTime, IngestTime and Resend: yyyyMMddHHmmss.SSS in UTC.
func FormatStamp(t time.Time) string { return t.UTC().Format(stampLayout) }

// ParseTime reads a time header. It also takes yyyy-MM-dd HH:mm:ss, which older
// clients write. Either spelling may end in a fraction.
func ParseTime(s string) (time.Time, error) {
	layout := otimeLayout
	if len(s) > 4 && s[4] == '-' {
		layout = dashedLayout
	}
	t, err := time.Parse(layout, s)
	if err != nil {
		return t, fmt.Errorf("%q is not a time spelt yyyyMMddHHmmss", s)
	}
	return t, nil
}
