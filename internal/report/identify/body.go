package identify

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/metrelay/metrelay/internal/report/catalog"
)

const (
	byteOrderMark = "\ufeff"
	maxXMLDepth   = 1000
)

// CheckBody says why a body is not of the kind that its code demands. It checks form, not content: BUFR's framing,
// well-formed XML, valid JSON.
func CheckBody(kind catalog.Kind, body []byte) (err error) {
	switch kind {
	case catalog.Any:
	case catalog.BUFR:
		_, err = frameBUFR(body)
	case catalog.XML:
		err = checkXML(body)
	case catalog.JSON:
		err = json.Unmarshal(bytes.TrimPrefix(body, []byte(byteOrderMark)), new(json.RawMessage))
	}
	if err != nil {
		return fmt.Errorf("its data code demands %s, but: %w", strings.ToUpper(string(kind)), err)
	}
	return nil
}

// checkXML gives io.ErrUnexpectedEOF for a document that stops before its root is closed.
func checkXML(body []byte) error {
	d := newXMLDecoder(body)
	for depth, roots := 0, 0; ; {
		token, err := d.Token()
		syntax, _ := errors.AsType[*xml.SyntaxError](err)
		switch {
		case errors.Is(err, io.EOF) && roots == 1:
			return nil
		case errors.Is(err, io.EOF), syntax != nil && strings.HasPrefix(syntax.Msg, "unexpected EOF"):
			return fmt.Errorf("the XML root is not closed: %w", io.ErrUnexpectedEOF)
		case err != nil:
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			if depth++; depth == 1 {
				roots++
			}
		case xml.EndElement:
			depth--
		case xml.CharData:
			if depth == 0 && len(bytes.TrimSpace(token)) > 0 {
				return errors.New("there is text outside the XML root")
			}
		}
		if roots > 1 || depth > maxXMLDepth {
			return fmt.Errorf("the XML has more than one root, or is nested more than %d deep", maxXMLDepth)
		}
	}
}
