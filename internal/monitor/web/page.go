package web

import (
	"embed"
	"io"
	"io/fs"
	"net/http"
	"path"
)

//go:embed page
var files embed.FS

// A Page is a further page. Its script is a module like those in page/pages.
type Page struct {
	Name    string `json:"name"`
	English string `json:"english"`
	Chinese string `json:"chinese"`
	Script  string `json:"-"`
}

// AddPage puts a page into the menu.
func (s *Server) AddPage(p Page) {
	s.pages = append(s.pages, p)
	s.Handle(Read, "GET /pages/"+p.Name+".js", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", scriptType)
		_, _ = io.WriteString(w, p.Script) // It fails only when the client has left.
	}))
}

// scriptType is set outright, as Windows' registry can call a script text/plain, which browsers refuse to run.
const scriptType = "text/javascript; charset=utf-8"

func (s *Server) mountPage() {
	page, _ := fs.Sub(files, "page") // The name is valid.
	static := http.FileServerFS(page)
	s.Handle(Read, "GET /", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Ext(r.URL.Path) == ".js" {
			w.Header().Set("Content-Type", scriptType)
		}
		static.ServeHTTP(w, r)
	}))
}
