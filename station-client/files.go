package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/agent/watch"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

var markShape = regexp.MustCompile(`^([A-Z]{3})?$`)

func factFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "code", Aliases: []string{"type"}, Usage: "the data `CODE`, whatever the file says"},
		&cli.StringFlag{Name: "station", Usage: "the `STATION`, whatever the file says"},
		&cli.StringFlag{
			Name:    "time",
			Aliases: []string{"otime"},
			Usage:   "the observation `TIME`, in UTC unless it ends in BJT",
		},
		&cli.StringFlag{Name: "bbb", Usage: "the correction `MARK`, such as CCA"},
	}
}

func givenFacts(c *cli.Context) (identify.Facts, error) {
	word := func(flag string) string { return strings.ToUpper(strings.TrimSpace(c.String(flag))) }
	facts := identify.Facts{Code: word("code"), Station: word("station"), Mark: word("bbb")}
	if err := catalog.CheckCode(facts.Code); err != nil && facts.Code != "" {
		return facts, fmt.Errorf("--code: %w", err)
	}
	if !markShape.MatchString(facts.Mark) {
		return facts, fmt.Errorf("--bbb: %q is not three letters such as CCA", facts.Mark)
	}
	observed, err := span(c, "time")
	facts.Time = observed.Start
	return facts, err
}

// span reads a flag that holds a time, and is zero without it.
func span(c *cli.Context, flag string) (when.Span, error) {
	if c.String(flag) == "" {
		return when.Span{}, nil
	}
	s, err := when.Parse(c.String(flag), time.Now().UTC())
	if err != nil {
		return s, fmt.Errorf("--%s: %w", flag, err)
	}
	return s, nil
}

// An input is a file that the command line names, itself or through its folder.
type input struct {
	path     string
	inFolder bool
}

// inputs lists the files that the arguments name. It expands patterns, which Windows leaves to the program. What
// cannot be listed stays in, to fail when it is read.
func inputs(c *cli.Context, s agent.Settings) (list []input) {
	for _, arg := range c.Args().Slice() {
		paths, _ := filepath.Glob(arg)
		if _, err := os.Lstat(arg); err == nil || len(paths) == 0 {
			paths = []string{arg}
		}
		for _, root := range paths {
			if info, err := os.Stat(root); err != nil || !info.IsDir() {
				list = append(list, input{path: root})
				continue
			}
			_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
				path := filepath.Join(root, name)
				absolute, _ := filepath.Abs(path)
				skip := name != "." && (watch.Ignored(entry.Name(), s.Ignore) || absolute == s.State)
				switch {
				case skip && entry.IsDir():
					return fs.SkipDir
				case !skip && (err != nil || !entry.IsDir()):
					list = append(list, input{path, true})
				}
				return nil
			})
		}
	}
	return list
}

// read is given [watch.Read] or the like.
func (in input) read(given identify.Facts, read func(path string) (watch.File, error)) (agent.Submission, error) {
	path := in.path
	if target, err := filepath.EvalSymlinks(path); err == nil && !in.inFolder { // a link that is named is meant
		path = target
	}
	file, err := read(path)
	file.Name, file.Backlog = filepath.Base(in.path), in.inFolder
	return agent.Submission{File: file, Given: given}, err
}

var errNoFiles = errors.New("name at least one file or folder that holds files")
