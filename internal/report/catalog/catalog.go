// Package catalog says what each data code is: its place in a routing key, its lane and rank, its schedule,
// and the files that carry it. A user's file extends or overrides the built-in entries.
package catalog

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the built-in catalog
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// Unidentified is the code of a file that no entry matches.
const Unidentified = "Z.9999.9999.R001"

const formatVersion = 1

//go:embed builtin.toml
var builtin []byte

// Catalog is a set of entries. It never changes, so any number of goroutines may read it.
type Catalog struct {
	entries []Entry // in the order in which files are matched
	byCode  map[string]Entry
}

// Builtin returns the catalog that the programs carry.
func Builtin() *Catalog {
	c, err := new(Catalog).extend(builtin)
	if err != nil {
		panic("built-in catalog: " + err.Error())
	}
	return c
}

// Load returns the built-in catalog with a user's file laid over it. An empty path means no file.
func Load(path string) (*Catalog, error) {
	if path == "" {
		return Builtin(), nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	c, err := Builtin().extend(text)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	return c, nil
}

// Lookup returns a code's entry. A code that is not listed gets the defaults of its class, and no schedule.
func (c *Catalog) Lookup(code string) Entry {
	if e, ok := c.byCode[code]; ok {
		return e
	}
	return defaults(code)
}

// Has reports whether a code is listed.
func (c *Catalog) Has(code string) bool {
	_, ok := c.byCode[code]
	return ok
}

// Entries returns every listed entry.
func (c *Catalog) Entries() []Entry { return slices.Clone(c.entries) }

// Digest names the catalog's meaning: a file's comments, layout and line ends do not change it.
func (c *Catalog) Digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+v", c.entries))
	return hex.EncodeToString(sum[:6])
}

// extend puts the entries of a file that bring rules of their own before those of c, so that they match first.
func (c *Catalog) extend(text []byte) (*Catalog, error) {
	rows, err := parse(text)
	if err != nil {
		return nil, err
	}
	next := &Catalog{byCode: map[string]Entry{}}
	kept := slices.Clone(c.entries)
	for _, r := range rows {
		if _, twice := next.byCode[r.Code]; twice {
			return nil, fmt.Errorf("%s is listed twice: join the two entries", r.Code)
		}
		e, err := r.over(c.Lookup(r.Code))
		if err != nil {
			return nil, fmt.Errorf("entry %s: %w", r.Code, err)
		}
		next.byCode[e.Code] = e
		i := slices.IndexFunc(kept, func(old Entry) bool { return old.Code == e.Code })
		if i >= 0 && !r.hasRules() {
			kept[i] = e
			continue
		}
		kept = slices.DeleteFunc(kept, func(old Entry) bool { return old.Code == e.Code })
		next.entries = append(next.entries, e)
	}
	for _, e := range kept {
		next.entries = append(next.entries, e)
		next.byCode[e.Code] = e
	}
	return next, nil
}

func parse(text []byte) ([]row, error) {
	var file struct {
		Version int   `toml:"version"`
		Data    []row `toml:"data"`
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // Notepad writes one
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&file)
	if file.Version > formatVersion {
		return nil, fmt.Errorf("it has format %d and this program reads format %d: upgrade the program",
			file.Version, formatVersion)
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return nil, fmt.Errorf("unknown key:\n%s", unknown.String())
	}
	if wrong, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := wrong.Position()
		return nil, fmt.Errorf("line %d: %w (the file is TOML, saved as UTF-8)", line, wrong)
	}
	return file.Data, err
}
