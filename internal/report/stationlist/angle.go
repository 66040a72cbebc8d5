package stationlist

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	sexagesimal = regexp.MustCompile(
		`^(\d{1,3}(?:\.\d+)?)(?:[°º度: -]+(?:(\d\d?(?:\.\d+)?)(?:['′’分: -]+(?:(\d\d?(?:\.\d+)?)["″”秒'′]*)?)?)?)?$`)
	runTogether = regexp.MustCompile(`^(\d{2,3})(\d\d)(\d\d)?$`)
	decimal     = regexp.MustCompile(`^\d{1,3}\.\d+$`)
)

// bareAngle takes the sign, the hemisphere and an exponent off an angle.
func bareAngle(text, positive, negative string) (number string, sign float64) {
	s := strings.NewReplacer(",", ".", "−", "-").Replace(normal(text))
	sign = 1
	if strings.HasPrefix(s, "-") || strings.ContainsAny(s, negative) {
		sign = -1
	}
	return withoutExponent(strings.Trim(s, positive+negative+"纬经+- ")), sign
}

// parseDegrees reads 26.08, 26°04′48″N, 北纬26度05分, and 2605 or 260448 as in the WMO's lists. With dotMinutes,
// 26.05 is 26°05′.
func parseDegrees(text string, dotMinutes bool, limit float64, positive, negative string) (float64, error) {
	number, sign := bareAngle(text, positive, negative)
	read, form := readAngle, "an angle up to %v°, such as 26.08 or 26°04′48″"
	if dotMinutes && decimal.MatchString(number) {
		read, form = readDotMinutes, "degrees and minutes up to %v°, such as 26.05 for 26°05′"
	}
	degrees, ok := read(number)
	if !ok || degrees > limit {
		return 0, fmt.Errorf("%q is not %s", text, fmt.Sprintf(form, limit))
	}
	return sign * math.Round(degrees*1e6) / 1e6, nil
}

func readAngle(s string) (float64, bool) {
	parts := runTogether.FindStringSubmatch(s)
	if len(s) == 6 && parts != nil {
		parts = []string{s, s[:2], s[2:4], s[4:]}
	} else if parts == nil {
		parts = sexagesimal.FindStringSubmatch(s)
	}
	if parts == nil {
		return 0, false
	}
	var n [3]float64
	for i := range n {
		n[i], _ = strconv.ParseFloat(parts[i+1], 64) // An absent part is 0.
	}
	return n[0] + n[1]/60 + n[2]/3600, n[1] < 60 && n[2] < 60
}

// readDotMinutes reads dd.mm and dd.mmss. It rounds first, since a workbook holds 26.05 as 26.049999999999997.
func readDotMinutes(s string) (float64, bool) {
	value, err := strconv.ParseFloat(s, 64)
	digits := int(math.Round(value * 1e4))
	degrees, minutes, seconds := digits/1e4, digits/100%100, digits%100
	return float64(degrees) + float64(minutes)/60 + float64(seconds)/3600, err == nil && minutes < 60 && seconds < 60
}
