// Importer prints the statuses of two requests under limits.yaml.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/sentinel/sentinel/ratelimit"
)

func main() {
	cfg, err := ratelimit.LoadConfig("limits.yaml")
	if err != nil {
		log.Fatal(err)
	}
	guard, err := ratelimit.New(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	handler := guard.AnonymousFor("login")(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for range 2 {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/login", nil))
		fmt.Println(response.Code)
	}
}
