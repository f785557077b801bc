// Package mockapi is the application behind the proxy in docs/price-list.md.
package mockapi

import (
	"fmt"
	"net/http"
)

const chatStream = `data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"Hello."}}],"usage":null}

data: {"object":"chat.completion.chunk","choices":[],"usage":{"prompt_tokens":400,"completion_tokens":1100,"total_tokens":1500}}

data: [DONE]

`

// NewHandler returns a handler with a chat completion of 1,500 tokens, and a login whose password is
// "right". It responds to any other request with "ok".
func NewHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, chatStream)
	})
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("password") != "right" {
			http.Error(w, "wrong password", http.StatusUnauthorized)
			return
		}
		fmt.Fprintln(w, "welcome")
	})
	return mux
}
