const api = document.querySelector("#api");

// Without `validatorUrl: null`, Swagger UI would send the document's address to a third party.
SwaggerUIBundle({ domNode: api, url: api.dataset.document, validatorUrl: null, deepLinking: true });
