package identify

import (
	"bytes"
	"errors"
)

// EndedLarge is [Ended] for a file that is judged by its first and last bytes alone.
func EndedLarge(head, tail []byte) (bool, error) {
	_, content := parseHeading(head)
	switch {
	case isBzip2(head):
		return endedBzip2(tail)
	case bytes.HasPrefix(head, []byte(xzMagic)):
		return endedXZ(tail)
	case bytes.HasPrefix(head, []byte(zipMagic)) && !bytes.Contains(tail, []byte("PK\x05\x06")):
		return false, errors.New("the zip archive has no closing directory")
	case startsGRIB(content), bytes.HasPrefix(content, []byte("BUFR")):
		// Its writer may add another message, so even 7777 does not show the end.
		if !bytes.Contains(tail[max(len(tail)-4096, 0):], []byte("7777")) {
			return false, errors.New("its last message has no closing 7777")
		}
	}
	return false, nil
}
