package feed

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/metrelay/metrelay/internal/centre/journal"
)

// A cursor is a place among the journal's reports: after the first few of one entry.
type cursor struct {
	entry journal.Position
	taken int
}

// String starts with the format.
func (c cursor) String() string {
	return fmt.Sprintf("1.%d.%d.%s", c.entry.Offset, c.taken, c.entry.ID)
}

func parseCursor(text string) (c cursor, err error) {
	parts := strings.SplitN(text, ".", 4)
	if len(parts) == 4 && parts[0] == "1" {
		offset, offsetErr := strconv.ParseUint(parts[1], 10, 62)
		taken, takenErr := strconv.ParseUint(parts[2], 10, 30)
		if errors.Join(offsetErr, takenErr) == nil {
			return cursor{journal.Position{Offset: int64(offset), ID: parts[3]}, int(taken)}, nil
		}
	}
	return c, fmt.Errorf("the cursor %.80q is not one that this version gave out", text)
}

// whole is more reports than an entry holds. A poll that finds nothing new then unpacks nothing.
const whole = 99999
