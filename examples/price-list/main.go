// Command price-list serves the sample application of docs/price-list.md on 127.0.0.1:3000.
package main

import (
	"log"
	"net/http"

	"github.com/sentinel/sentinel/examples/price-list/mockapi"
)

func main() { log.Fatal(http.ListenAndServe("127.0.0.1:3000", mockapi.NewHandler())) }
