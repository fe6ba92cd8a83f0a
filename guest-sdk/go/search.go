package sandplug

import sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"

// A Query selects among the sandboxes that [OpenSandbox] would find. The zero value selects all.
type Query struct {
	// Labels selects those that carry all of them.
	Labels map[string]string
	// State selects those in that state.
	State SandboxState
	// Limit is the most on a page, from 1 to 100. Default: 100.
	Limit int
	// Cursor goes on from the [Page.Next] of the page before.
	Cursor string
}

// A Page has some of the sandboxes that a query selects, oldest first.
type Page struct {
	Sandboxes []SandboxInfo
	// Next is the cursor of the next page, and empty on the last.
	Next string
}

// ListSandboxes describes the sandboxes on all pages of a query, oldest first.
func ListSandboxes(query Query) ([]SandboxInfo, error) {
	all := []SandboxInfo{}
	for {
		page, err := SearchSandboxes(query)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Sandboxes...)
		if page.Next == "" {
			return all, nil
		}
		query.Cursor = page.Next
	}
}

// SearchSandboxes returns one page.
func SearchSandboxes(q Query) (Page, error) {
	page, err := ask(func() result[sandboxes.Page] {
		query := sandboxes.MakeQuery()
		defer query.Drop()
		setUnlessZero(query.SetState, string(q.State))
		setUnlessZero(query.SetCursor, q.Cursor)
		if q.Limit != 0 {
			query.SetLimit(clamp(q.Limit))
		}
		for name, value := range q.Labels {
			query.SetLabel(name, value)
		}
		return sandboxes.Search(query)
	})
	return Page{convert(page.Sandboxes, takeInfo), page.Next.Value}, err
}
