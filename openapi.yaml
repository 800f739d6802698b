info:
  description: Communities, directories and recommendations from usage.
  title: Coterie
  version: 0.1.0
security:
- key: []
paths:
  /v1/sites:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SiteList'
      summary: List the sites
      tags:
      - Sites
      operationId: get_site_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: integer
          minimum: 0
          maximum: 9007199254740992
        required: false
  /v1/sites/{site}:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
      summary: A site's settings, counts and active model
      description: This route takes the admin key, or the scope read.
      tags:
      - Sites
      operationId: get_site
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    put:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
        '201':
          description: Created
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Site'
      summary: Create a site, or change its settings
      tags:
      - Sites
      operationId: put_site_settings
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SiteChange'
    delete:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Delete a site, with its data, models, keys and jobs
      description: It is unavailable immediately, and its name is free. `default`
        is replaced by an empty site. The returned job removes the bytes; without
        the site, only `wait` can follow it.
      tags:
      - Sites
      operationId: delete_site_deletion
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
  /v1/sites/{site}/events:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Receipt'
      summary: Record one event or an array of them
      description: 'The write is atomic, and durable before the response. A retry
        adds nothing, if each event has an `id` or a `time`.


        This route takes the admin key, or the scope public or write.'
      tags:
      - Events
      operationId: post_event_batch
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/Event'
              - type: array
                items:
                  $ref: '#/components/schemas/Event'
                maxItems: 10000
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/merges:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MergeReceipt'
      summary: Count a guest's events, past and future, as a known user's
      description: This route takes the admin key, or the scope write.
      tags:
      - Events
      operationId: post_merge
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Merge'
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/items:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ItemReceipt'
      summary: Add or change one item or an array of them
      description: 'Changes take effect immediately, and a new item is assigned to
        a topic.


        This route takes the admin key, or the scope write.'
      tags:
      - Items
      operationId: post_item_batch
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/Item'
              - type: array
                items:
                  $ref: '#/components/schemas/Item'
                maxItems: 10000
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ItemList'
      summary: List the catalogue as it is stored, with its hidden items
      description: This route takes the admin key, or the scope read.
      tags:
      - Items
      operationId: get_item_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: integer
          minimum: 0
          maximum: 9007199254740992
        required: false
      - in: query
        name: id
        description: Only this item.
        schema:
          type:
          - string
          - integer
        required: false
    delete:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ItemDeletion'
      summary: Delete items
      description: 'They leave the catalogue and every response immediately, and builds
        skip their events. Posting an item with a `title`, or its `id` alone, restores
        it with its events. Other updates of a deleted item are ignored.


        This route takes the admin key, or the scope write.'
      tags:
      - Items
      operationId: delete_item_deletion
      parameters:
      - in: query
        name: id
        description: Repeat it for more.
        schema:
          type: array
          example:
          - tea-assam
          items:
            type:
            - string
            - integer
        required: true
        explode: true
        style: form
  /v1/sites/{site}/profile:
    put:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Profile'
      summary: Replace a user's interests; an empty list clears them
      description: This route takes the admin key, or the scope public or write.
      tags:
      - Profiles
      operationId: put_profile_change
      parameters:
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Interests'
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Profile'
      summary: A user's interests, as they declared them
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Profiles
      operationId: get_profile
      parameters:
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      security:
      - key: []
      - key: []
        user_token: []
  /v1/sites/{site}/profiles:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ProfileReceipt'
      summary: Replace the interests of many users, atomically
      description: This route takes the admin key, or the scope write.
      tags:
      - Profiles
      operationId: post_profile_batch
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/Profile'
              - type: array
                items:
                  $ref: '#/components/schemas/Profile'
                maxItems: 10000
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/profile/suggestions:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Suggestions'
      summary: Interests that a user's profile lacks, each with its reason
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Profiles
      operationId: get_suggestions
      parameters:
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/imports:
    put:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Import a file
      description: 'The body is the file''s bytes, plain or compressed. PUT does the
        same as POST, for `curl -T`.


        This route takes the admin key, or the scope write.'
      tags:
      - Jobs
      operationId: put_file_import
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
      - in: query
        name: kind
        description: What the file holds.
        schema:
          type: string
          default: events
          enum:
          - events
          - items
          - taxonomy
        required: false
      - in: query
        name: format
        description: By default it is recognised by content.
        schema:
          type: string
          enum:
          - csv
          - jsonl
          - common
          - combined
          - squid
          - w3c
          - nginx_json
          - caddy_json
        required: false
      - in: query
        name: dry_run
        description: Show how the file would be read, and store nothing.
        schema:
          type: boolean
        required: false
      - in: query
        name: mode
        description: 'With replace, the file is the whole catalogue: all else is hidden.'
        schema:
          type: string
          enum:
          - merge
          - replace
        required: false
      - in: query
        name: force
        description: Import a file that looks like another kind, or that hides most
          items.
        schema:
          type: boolean
        required: false
      - in: query
        name: type
        description: The type of the events that state none.
        schema:
          example: purchase
          type:
          - string
          - integer
        required: false
      - in: query
        name: dates
        description: How to read 01/02/2026 or 46054, where the file does not settle
          it.
        schema:
          type: string
          enum:
          - day_first
          - month_first
          - spreadsheet
          - unix
        required: false
      - in: query
        name: language
        description: The language of the labels to take from a SKOS taxonomy.
        schema:
          type: string
          maxLength: 35
          example: de
        required: false
      - in: query
        name: encoding
        description: Needed only if it is not UTF-8, UTF-16 or Windows-1252.
        schema:
          type: string
          example: windows-1251
        required: false
      - in: query
        name: user_column
        description: The column of the user.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: session_column
        description: The column of the session.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: item_column
        description: The column of the item.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: query_column
        description: The column of the query.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: time_column
        description: The column of the time.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: type_column
        description: The column of the type.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: id_column
        description: The column of the id.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: ip_column
        description: The column of the ip.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: quantity_column
        description: The column of the quantity.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: title_column
        description: The column of the title.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: url_column
        description: The column of the url.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: text_column
        description: The column of the text.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: categories_column
        description: The column of the categories.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: attributes_column
        description: The column of the attributes.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: hidden_column
        description: The column of the hidden.
        schema:
          type: string
          maxLength: 200
        required: false
      requestBody:
        required: true
        content:
          '*/*':
            schema:
              type: string
              format: binary
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Import a file
      description: 'The body is the file''s bytes, plain or compressed. PUT does the
        same as POST, for `curl -T`.


        This route takes the admin key, or the scope write.'
      tags:
      - Jobs
      operationId: post_file_import
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
      - in: query
        name: kind
        description: What the file holds.
        schema:
          type: string
          default: events
          enum:
          - events
          - items
          - taxonomy
        required: false
      - in: query
        name: format
        description: By default it is recognised by content.
        schema:
          type: string
          enum:
          - csv
          - jsonl
          - common
          - combined
          - squid
          - w3c
          - nginx_json
          - caddy_json
        required: false
      - in: query
        name: dry_run
        description: Show how the file would be read, and store nothing.
        schema:
          type: boolean
        required: false
      - in: query
        name: mode
        description: 'With replace, the file is the whole catalogue: all else is hidden.'
        schema:
          type: string
          enum:
          - merge
          - replace
        required: false
      - in: query
        name: force
        description: Import a file that looks like another kind, or that hides most
          items.
        schema:
          type: boolean
        required: false
      - in: query
        name: type
        description: The type of the events that state none.
        schema:
          example: purchase
          type:
          - string
          - integer
        required: false
      - in: query
        name: dates
        description: How to read 01/02/2026 or 46054, where the file does not settle
          it.
        schema:
          type: string
          enum:
          - day_first
          - month_first
          - spreadsheet
          - unix
        required: false
      - in: query
        name: language
        description: The language of the labels to take from a SKOS taxonomy.
        schema:
          type: string
          maxLength: 35
          example: de
        required: false
      - in: query
        name: encoding
        description: Needed only if it is not UTF-8, UTF-16 or Windows-1252.
        schema:
          type: string
          example: windows-1251
        required: false
      - in: query
        name: user_column
        description: The column of the user.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: session_column
        description: The column of the session.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: item_column
        description: The column of the item.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: query_column
        description: The column of the query.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: time_column
        description: The column of the time.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: type_column
        description: The column of the type.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: id_column
        description: The column of the id.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: ip_column
        description: The column of the ip.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: quantity_column
        description: The column of the quantity.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: title_column
        description: The column of the title.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: url_column
        description: The column of the url.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: text_column
        description: The column of the text.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: categories_column
        description: The column of the categories.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: attributes_column
        description: The column of the attributes.
        schema:
          type: string
          maxLength: 200
        required: false
      - in: query
        name: hidden_column
        description: The column of the hidden.
        schema:
          type: string
          maxLength: 200
        required: false
      requestBody:
        required: true
        content:
          '*/*':
            schema:
              type: string
              format: binary
  /v1/sites/{site}/fetches:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Fetch the text of the site's pages
      description: '409 until the setting `fetch_hosts` lists a host. Run it again
        while `remaining` is above 0.


        This route takes the admin key, or the scope build.'
      tags:
      - Jobs
      operationId: post_fetch
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Fetch'
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/builds:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Build a model
      description: 'With no body, everything is chosen from the data. A build that
        fails changes nothing.


        This route takes the admin key, or the scope build.'
      tags:
      - Jobs
      operationId: post_build
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Recipe'
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/jobs:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobList'
      summary: List the jobs, newest first
      description: This route takes the admin key, or the scope build or read or write.
      tags:
      - Jobs
      operationId: get_job_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: integer
          minimum: 0
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/jobs/{job_id}:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: A job's state, progress and result
      description: This route takes the admin key, or the scope build or read or write.
      tags:
      - Jobs
      operationId: get_job
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: job_id
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /v1/sites/{site}/jobs/{job_id}/cancel:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Cancel a job
      description: '200 if it is now cancelled, 202 if its worker is about to stop
        it, 409 if it had already ended.


        This route takes the admin key, or the scope build or write.'
      tags:
      - Jobs
      operationId: post_job_cancel
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: job_id
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /v1/sites/{site}/jobs/{job_id}/undo:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Undo an import
      description: 'A job that removes what the import added. Events that a request
        or another import also brought are kept. 409, with the reason, if the job
        cannot be undone.


        This route takes the admin key, or the scope write.'
      tags:
      - Jobs
      operationId: post_job_undo
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: job_id
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /v1/sites/{site}/models:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelList'
      summary: List the stored models, newest first
      description: This route takes the admin key, or the scope read.
      tags:
      - Models
      operationId: get_model_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: integer
          minimum: 0
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/models/{number}:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Model'
      summary: A model's recipe, counts, quality and trade-off curves
      description: This route takes the admin key, or the scope read.
      tags:
      - Models
      operationId: get_model
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: number
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /v1/sites/{site}/models/{number}/activate:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Model'
      summary: Serve this model; an older one is a rollback
      description: This route takes the admin key, or the scope build.
      tags:
      - Models
      operationId: post_model_activation
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: number
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /v1/sites/{site}/communities:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommunityList'
      summary: List the communities, largest first
      description: This route takes the admin key, or the scope read.
      tags:
      - Communities
      operationId: get_community_list
      parameters:
      - in: query
        name: method
        schema:
          type: string
          enum:
          - cliques
          - cobweb
        required: false
      - in: query
        name: based_on
        schema:
          type: string
          enum:
          - items
          - transitions
          - topics
        required: false
      - in: query
        name: unit
        schema:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        required: false
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/communities/{community_id}:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Community'
      summary: One community
      description: This route takes the admin key, or the scope read.
      tags:
      - Communities
      operationId: get_community
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: community_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/communities/{community_id}/directory:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tree'
      summary: The topics that a community spans, filled with its members' items
      description: This route takes the admin key, or the scope read.
      tags:
      - Communities
      operationId: get_community_directory
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: items_per_topic
        description: By default, 5.
        schema:
          type: integer
          minimum: 0
          maximum: 1000
        required: false
      - in: query
        name: topic
        description: 'Drill down: this topic is the only top-level node.'
        schema:
          type:
          - string
          - integer
        required: false
      - in: query
        name: collapse
        description: Show a chain of only children as its last node.
        schema:
          type: boolean
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: community_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/communities/{community_id}/paths:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PathList'
      summary: The paths that a community's transitions chain into, with their shortcuts
      description: This route takes the admin key, or the scope read.
      tags:
      - Communities
      operationId: get_community_paths
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: community_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/shortcuts:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ShortcutList'
      summary: List the links that would save visitors the most clicks
      description: This route takes the admin key, or the scope read.
      tags:
      - Communities
      operationId: get_shortcut_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/topics:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Tree'
      summary: The whole topic tree, with its most popular items
      description: This route takes the admin key, or the scope read.
      tags:
      - Topics
      operationId: get_topic_tree
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: items_per_topic
        description: By default, 5.
        schema:
          type: integer
          minimum: 0
          maximum: 1000
        required: false
      - in: query
        name: topic
        description: 'Drill down: this topic is the only top-level node.'
        schema:
          type:
          - string
          - integer
        required: false
      - in: query
        name: collapse
        description: Show a chain of only children as its last node.
        schema:
          type: boolean
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/topics/{topic_id}:
    patch:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TopicEdit'
      summary: Rename or hide a topic, immediately and in later models
      description: This route takes the admin key, or the scope write.
      tags:
      - Topics
      operationId: patch_topic_edit
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TopicChange'
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: topic_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/topic-edits:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TopicEditList'
      summary: List the renamed and hidden topics
      description: This route takes the admin key, or the scope read.
      tags:
      - Topics
      operationId: get_topic_edit_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: integer
          minimum: 0
          maximum: 9007199254740992
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/query-topics:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mapping'
      summary: The topics that a query maps to, and why
      description: This route takes the admin key, or the scope read.
      tags:
      - Topics
      operationId: get_query_mapping
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: query
        description: As a visitor typed it.
        schema:
          example: green teas
          type:
          - string
          - integer
        required: true
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/assignments:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Assignments'
      summary: The communities that a visitor matches, best first
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Personalisation
      operationId: get_assignments
      parameters:
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: user
        description: A user's events and profile.
        schema:
          example: ada
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: session
        description: A session, with all its stored events.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: query
        description: The visitor's current search query.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: item
        description: An item just used. Repeat it, oldest first.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Assignments'
      summary: The communities that a visitor matches, best first
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Personalisation
      operationId: post_assignments
      parameters:
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: user
        description: A user's events and profile.
        schema:
          example: ada
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: session
        description: A session, with all its stored events.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: query
        description: The visitor's current search query.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: item
        description: An item just used. Repeat it, oldest first.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AssignmentRequest'
      security:
      - key: []
      - key: []
        user_token: []
  /v1/sites/{site}/recommendations:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recommendations'
      summary: Items for a visitor, each with its reason
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Personalisation
      operationId: get_recommendations
      parameters:
      - in: query
        name: topic
        description: Items at or below any of these topics, by id or path.
        schema:
          type: array
          maxItems: 100
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: filter
        description: Items whose attributes have a value, one of a list, or a number
          in a range.
        schema:
          type: object
          maxLength: 20
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        required: false
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          minLength: 1
        required: false
      - in: query
        name: exclude
        description: Items to exclude.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: catalogue_only
        description: Exclude items known only from events.
        schema:
          type: boolean
        required: false
      - in: query
        name: boost
        schema:
          type: array
          maxItems: 10
          items:
            $ref: '#/components/schemas/Boost'
        required: false
        explode: true
        style: form
      - in: query
        name: max_per_topic
        description: Applies to each page.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: fields
        description: Catalogue fields to return with each item.
        schema:
          type: array
          maxItems: 5
          example:
          - attributes
          items:
            type: string
            enum:
            - title
            - url
            - text
            - categories
            - attributes
        required: false
        explode: true
        style: form
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: user
        description: A user's events and profile.
        schema:
          example: ada
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: session
        description: A session, with all its stored events.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: query
        description: The visitor's current search query.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: item
        description: An item just used. Repeat it, oldest first.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: candidates
        description: Rerank only these items.
        schema:
          type: array
          maxItems: 1000
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: seen_types
        description: Only events of these types make an item seen.
        schema:
          type: array
          example:
          - purchase
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: seen_within
        description: Ignore older events.
        schema:
          example: 14d
        required: false
      - in: query
        name: strategy
        description: By default, blend.
        schema:
          type: string
          enum:
          - blend
          - community
        required: false
      - in: query
        name: exclude_seen
        description: Exclude the stored history. True by default.
        schema:
          type: boolean
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recommendations'
      summary: Items for a visitor, each with its reason
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Personalisation
      operationId: post_recommendations
      parameters:
      - in: query
        name: topic
        description: Items at or below any of these topics, by id or path.
        schema:
          type: array
          maxItems: 100
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: filter
        description: Items whose attributes have a value, one of a list, or a number
          in a range.
        schema:
          type: object
          maxLength: 20
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        required: false
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          minLength: 1
        required: false
      - in: query
        name: exclude
        description: Items to exclude.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: catalogue_only
        description: Exclude items known only from events.
        schema:
          type: boolean
        required: false
      - in: query
        name: boost
        schema:
          type: array
          maxItems: 10
          items:
            $ref: '#/components/schemas/Boost'
        required: false
        explode: true
        style: form
      - in: query
        name: max_per_topic
        description: Applies to each page.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: fields
        description: Catalogue fields to return with each item.
        schema:
          type: array
          maxItems: 5
          example:
          - attributes
          items:
            type: string
            enum:
            - title
            - url
            - text
            - categories
            - attributes
        required: false
        explode: true
        style: form
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: user
        description: A user's events and profile.
        schema:
          example: ada
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: session
        description: A session, with all its stored events.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: query
        description: The visitor's current search query.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: item
        description: An item just used. Repeat it, oldest first.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: candidates
        description: Rerank only these items.
        schema:
          type: array
          maxItems: 1000
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: seen_types
        description: Only events of these types make an item seen.
        schema:
          type: array
          example:
          - purchase
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: seen_within
        description: Ignore older events.
        schema:
          example: 14d
        required: false
      - in: query
        name: strategy
        description: By default, blend.
        schema:
          type: string
          enum:
          - blend
          - community
        required: false
      - in: query
        name: exclude_seen
        description: Exclude the stored history. True by default.
        schema:
          type: boolean
        required: false
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RecommendationRequest'
      security:
      - key: []
      - key: []
        user_token: []
  /v1/sites/{site}/directory:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Directory'
      summary: The part of the topic tree that suits a visitor
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Personalisation
      operationId: get_directory
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: items_per_topic
        description: By default, 5.
        schema:
          type: integer
          minimum: 0
          maximum: 1000
        required: false
      - in: query
        name: topic
        description: 'Drill down: this topic is the only top-level node.'
        schema:
          type:
          - string
          - integer
        required: false
      - in: query
        name: collapse
        description: Show a chain of only children as its last node.
        schema:
          type: boolean
        required: false
      - in: query
        name: user
        description: A user's events and profile.
        schema:
          example: ada
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: session
        description: A session, with all its stored events.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: query
        description: The visitor's current search query.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: item
        description: An item just used. Repeat it, oldest first.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: max_topics
        description: By default, 20.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: strategy
        description: community, the default, is stable; blend follows each event.
        schema:
          type: string
          enum:
          - blend
          - community
        required: false
      - in: query
        name: exclude_seen
        description: Suggest only topics new to the visitor.
        schema:
          type: boolean
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Directory'
      summary: The part of the topic tree that suits a visitor
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Personalisation
      operationId: post_directory
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: items_per_topic
        description: By default, 5.
        schema:
          type: integer
          minimum: 0
          maximum: 1000
        required: false
      - in: query
        name: topic
        description: 'Drill down: this topic is the only top-level node.'
        schema:
          type:
          - string
          - integer
        required: false
      - in: query
        name: collapse
        description: Show a chain of only children as its last node.
        schema:
          type: boolean
        required: false
      - in: query
        name: user
        description: A user's events and profile.
        schema:
          example: ada
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: session
        description: A session, with all its stored events.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: query
        description: The visitor's current search query.
        schema:
          type:
          - string
          - integer
          - 'null'
        required: false
      - in: query
        name: item
        description: An item just used. Repeat it, oldest first.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: max_topics
        description: By default, 20.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: strategy
        description: community, the default, is stable; blend follows each event.
        schema:
          type: string
          enum:
          - blend
          - community
        required: false
      - in: query
        name: exclude_seen
        description: Suggest only topics new to the visitor.
        schema:
          type: boolean
        required: false
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DirectoryRequest'
      security:
      - key: []
      - key: []
        user_token: []
  /v1/sites/{site}/related:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recommendations'
      summary: Items that are used with one item, or are similar to it
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Lists
      operationId: get_related
      parameters:
      - in: query
        name: topic
        description: Items at or below any of these topics, by id or path.
        schema:
          type: array
          maxItems: 100
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: filter
        description: Items whose attributes have a value, one of a list, or a number
          in a range.
        schema:
          type: object
          maxLength: 20
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        required: false
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          minLength: 1
        required: false
      - in: query
        name: exclude
        description: Items to exclude.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: catalogue_only
        description: Exclude items known only from events.
        schema:
          type: boolean
        required: false
      - in: query
        name: boost
        schema:
          type: array
          maxItems: 10
          items:
            $ref: '#/components/schemas/Boost'
        required: false
        explode: true
        style: form
      - in: query
        name: max_per_topic
        description: Applies to each page.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: fields
        description: Catalogue fields to return with each item.
        schema:
          type: array
          maxItems: 5
          example:
          - attributes
          items:
            type: string
            enum:
            - title
            - url
            - text
            - categories
            - attributes
        required: false
        explode: true
        style: form
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: item
        description: The seed item.
        schema:
          example: tea-earl-grey
          type:
          - string
          - integer
        required: true
      - in: query
        name: kind
        description: Used or bought with it, as by default; or similar in text and
          topic.
        schema:
          type: string
          enum:
          - together
          - similar
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/popular:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recommendations'
      summary: The items with the most visitors
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Lists
      operationId: get_popular
      parameters:
      - in: query
        name: topic
        description: Items at or below any of these topics, by id or path.
        schema:
          type: array
          maxItems: 100
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: filter
        description: Items whose attributes have a value, one of a list, or a number
          in a range.
        schema:
          type: object
          maxLength: 20
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        required: false
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          minLength: 1
        required: false
      - in: query
        name: exclude
        description: Items to exclude.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: catalogue_only
        description: Exclude items known only from events.
        schema:
          type: boolean
        required: false
      - in: query
        name: boost
        schema:
          type: array
          maxItems: 10
          items:
            $ref: '#/components/schemas/Boost'
        required: false
        explode: true
        style: form
      - in: query
        name: max_per_topic
        description: Applies to each page.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: fields
        description: Catalogue fields to return with each item.
        schema:
          type: array
          maxItems: 5
          example:
          - attributes
          items:
            type: string
            enum:
            - title
            - url
            - text
            - categories
            - attributes
        required: false
        explode: true
        style: form
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: community
        description: Only the items that this community's members use.
        schema:
          type:
          - string
          - integer
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/trending:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Recommendations'
      summary: The items whose visitors rose most in the model's last week
      description: This route takes the admin key, or the scope public or read.
      tags:
      - Lists
      operationId: get_trending
      parameters:
      - in: query
        name: topic
        description: Items at or below any of these topics, by id or path.
        schema:
          type: array
          maxItems: 100
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: filter
        description: Items whose attributes have a value, one of a list, or a number
          in a range.
        schema:
          type: object
          maxLength: 20
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        required: false
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          minLength: 1
        required: false
      - in: query
        name: exclude
        description: Items to exclude.
        schema:
          type: array
          items:
            type:
            - string
            - integer
        required: false
        explode: true
        style: form
      - in: query
        name: catalogue_only
        description: Exclude items known only from events.
        schema:
          type: boolean
        required: false
      - in: query
        name: boost
        schema:
          type: array
          maxItems: 10
          items:
            $ref: '#/components/schemas/Boost'
        required: false
        explode: true
        style: form
      - in: query
        name: max_per_topic
        description: Applies to each page.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: fields
        description: Catalogue fields to return with each item.
        schema:
          type: array
          maxItems: 5
          example:
          - attributes
          items:
            type: string
            enum:
            - title
            - url
            - text
            - categories
            - attributes
        required: false
        explode: true
        style: form
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: community
        description: Only the items that this community's members use.
        schema:
          type:
          - string
          - integer
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/themes:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ThemeList'
      summary: List the broad, overlapping groups of cliques, largest first
      description: This route takes the admin key, or the scope read.
      tags:
      - Insight
      operationId: get_theme_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/themes/{theme_id}/communities:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CommunityList'
      summary: List a theme's cliques, the most typical first
      description: This route takes the admin key, or the scope read.
      tags:
      - Insight
      operationId: get_theme_communities
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: theme_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/exports/graph.graphml:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/graphml+xml:
              schema:
                type: string
      summary: The feature graph with its communities, as GraphML
      description: This route takes the admin key, or the scope read.
      tags:
      - Insight
      operationId: get_graph_as_graphml
      parameters:
      - in: query
        name: method
        schema:
          type: string
          enum:
          - cliques
          - cobweb
        required: false
      - in: query
        name: based_on
        schema:
          type: string
          enum:
          - items
          - transitions
          - topics
        required: false
      - in: query
        name: unit
        schema:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: largest
        description: Only this many, and only their features.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: communities
        description: False exports only the features.
        schema:
          type: boolean
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/exports/graph.json:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/NodeLink'
      summary: The feature graph with its communities, as node-link JSON
      description: This route takes the admin key, or the scope read.
      tags:
      - Insight
      operationId: get_graph_as_json
      parameters:
      - in: query
        name: method
        schema:
          type: string
          enum:
          - cliques
          - cobweb
        required: false
      - in: query
        name: based_on
        schema:
          type: string
          enum:
          - items
          - transitions
          - topics
        required: false
      - in: query
        name: unit
        schema:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: largest
        description: Only this many, and only their features.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: communities
        description: False exports only the features.
        schema:
          type: boolean
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/exports/communities.csv:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            text/csv:
              schema:
                type: string
      summary: The communities as CSV, with a row for each feature of each
      description: This route takes the admin key, or the scope read.
      tags:
      - Insight
      operationId: get_communities_as_csv
      parameters:
      - in: query
        name: method
        schema:
          type: string
          enum:
          - cliques
          - cobweb
        required: false
      - in: query
        name: based_on
        schema:
          type: string
          enum:
          - items
          - transitions
          - topics
        required: false
      - in: query
        name: unit
        schema:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: largest
        description: Only this many, and only their features.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/models/{number}/changes:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ChangeList'
      summary: List the communities that were born, ended, grew, shrank, merged or
        split
      description: This route takes the admin key, or the scope read.
      tags:
      - Insight
      operationId: get_model_changes
      parameters:
      - in: query
        name: method
        schema:
          type: string
          enum:
          - cliques
          - cobweb
        required: false
      - in: query
        name: based_on
        schema:
          type: string
          enum:
          - items
          - transitions
          - topics
        required: false
      - in: query
        name: unit
        schema:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        required: false
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: since
        description: By default, the previous stored model.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: kind
        schema:
          type: string
          enum:
          - born
          - ended
          - grew
          - shrank
          - merged
          - split
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: number
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /v1/sites/{site}/users:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/UserReceipt'
      summary: Add or update one user or an array of them, atomically
      description: This route takes the admin key, or the scope write.
      tags:
      - People
      operationId: post_user_batch
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/User'
              - type: array
                items:
                  $ref: '#/components/schemas/User'
                maxItems: 10000
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/user:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/User'
      summary: A user's attributes, and whether they may be suggested
      description: This route takes the admin key, or the scope read.
      tags:
      - People
      operationId: get_user
      parameters:
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    delete:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
      summary: Erase a person
      description: 'Everything in their export leaves every response immediately.
        The returned job removes the bytes from the data directory. Its result has
        `erased`, the deleted rows by kind: `events`, `visitors`, `user_records`,
        `interests`, `choices`, `merges` and `robot_days`. All are 0 if nobody matched.
        Their earlier events are skipped if they are sent again.


        This route takes the admin key, or the scope write.'
      tags:
      - Privacy
      operationId: delete_user_erasure
      parameters:
      - in: query
        name: wait
        description: 'Seconds to wait: 200 if the job succeeds, 422 if not, 202 if
          time runs out.'
        schema:
          type: number
          minimum: 0.0
          maximum: 86400.0
        required: false
      - in: query
        name: user
        description: A user, with their sessions and merged guests.
        schema:
          example: ada
          type:
          - string
          - integer
        required: false
      - in: query
        name: session
        description: A session. Alone, it means all the events in it.
        schema:
          type:
          - string
          - integer
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
        required: false
  /v1/sites/{site}/user/choices:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Choices'
      summary: The communities that a user has joined or left, oldest first
      description: This route takes the admin key, or the scope public or read.
      tags:
      - People
      operationId: get_choice_list
      parameters:
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/communities/{community_id}/choice:
    put:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Choices'
      summary: Join or leave a community
      description: This route takes the admin key, or the scope public or write.
      tags:
      - People
      operationId: put_choice
      parameters:
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Choosing'
      security:
      - key: []
      - key: []
        user_token: []
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: community_id
      required: true
      schema:
        type: string
        minLength: 1
    delete:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Choices'
      summary: Undo a choice, so that usage decides again
      description: This route takes the admin key, or the scope public or write.
      tags:
      - People
      operationId: delete_choice_undoing
      parameters:
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      security:
      - key: []
      - key: []
        user_token: []
  /v1/sites/{site}/communities/{community_id}/members:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MemberList'
      summary: List the users in a community
      description: This route takes the admin key, or the scope read.
      tags:
      - People
      operationId: get_member_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: string
          pattern: ^\d{1,15}\.\d{1,15}$
        required: false
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: community_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/communities/{community_id}/stereotype:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Stereotype'
      summary: The attribute values that are over-represented among a community's
        members
      description: This route takes the admin key, or the scope read.
      tags:
      - People
      operationId: get_stereotype
      parameters:
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
      - in: query
        name: alpha
        description: By default, 0.15.
        schema:
          type: number
          minimum: 0.0
          maximum: 1.0
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: community_id
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/peers:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Peers'
      summary: Users who share communities with a user, if both are discoverable
      description: This route takes the admin key, or the scope read.
      tags:
      - People
      operationId: get_peer_list
      parameters:
      - in: query
        name: limit
        description: By default, 10.
        schema:
          type: integer
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: user
        description: The id in the user's events.
        schema:
          example: ada
          type:
          - string
          - integer
        required: true
      - in: query
        name: model
        description: By default, the active one.
        schema:
          type: integer
          minimum: 1
          maximum: 9007199254740992
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/user/export:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Person'
      summary: Export all data on a person
      description: 'For an unknown person, every list is empty.


        This route takes the admin key, or the scope read.'
      tags:
      - Privacy
      operationId: get_user_export
      parameters:
      - in: query
        name: user
        description: A user, with their sessions and merged guests.
        schema:
          example: ada
          type:
          - string
          - integer
        required: false
      - in: query
        name: session
        description: A session. Alone, it means all the events in it.
        schema:
          type:
          - string
          - integer
        required: false
      - in: query
        name: ip
        description: The address of a visitor who is known from logs.
        schema:
          type:
          - string
          - integer
        required: false
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
  /v1/sites/{site}/keys:
    post:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '201':
          description: Created
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MadeKey'
      summary: Create a key
      tags:
      - Keys
      operationId: post_key
      requestBody:
        required: false
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewKey'
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/KeyList'
      summary: List the keys, without their secrets
      tags:
      - Keys
      operationId: get_key_list
      parameters:
      - in: query
        name: limit
        schema:
          type: integer
          default: 100
          minimum: 1
          maximum: 1000
        required: false
      - in: query
        name: cursor
        description: The `next` of the previous page.
        schema:
          type: integer
          minimum: 0
          maximum: 9007199254740992
        required: false
  /v1/sites/{site}/keys/{key_id}:
    delete:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Key'
      summary: Revoke a key, from the next request on
      tags:
      - Keys
      operationId: delete_revocation
    parameters:
    - in: path
      name: site
      required: true
      schema:
        type: string
        minLength: 1
    - in: path
      name: key_id
      required: true
      schema:
        type: integer
        maximum: 9007199254740992
        minimum: 0
  /metrics:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            text/plain:
              schema:
                type: string
      summary: Requests, latency, events, jobs, the age of models and the share of
        fallbacks
      description: It takes the admin key, or COTERIE_METRICS_KEY.
      tags:
      - Metrics
      operationId: get_metrics
  /healthz:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
      summary: Whether the service responds
      tags:
      - Health
      operationId: get_health
      security: []
  /readyz:
    get:
      responses:
        default:
          $ref: '#/components/responses/Problem'
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
      summary: Whether this web worker is ready for traffic
      description: 503, with the reasons, unless its kernels are loaded, the database
        can be read, the active models can be served and the data directory can be
        written. The job worker does not count, since jobs wait for it in the queue.
      tags:
      - Health
      operationId: get_readiness
      security: []
tags:
- name: Sites
  description: Each shop or portal is a site. `default` exists from the start.
- name: Events
  description: Who used what, and when.
- name: Items
  description: Titles, links and categories, and visibility.
- name: Profiles
  description: The interests that users declare.
- name: Jobs
  description: Imports, fetches, builds and purges. A site's jobs run in order.
- name: Models
  description: Each build creates a numbered model, which never changes.
- name: Communities
  description: The communities that a model found.
- name: Topics
  description: The tree of which each directory is a subtree.
- name: Personalisation
  description: An unknown visitor gets a labelled fallback, not an error.
- name: Lists
  description: Items for a product page or a front page.
- name: Insight
  description: Themes, exports, and changes between models.
- name: People
  description: Communities' members, by usage or by choice, and their attributes.
- name: Privacy
  description: Export and erasure of personal data.
- name: Keys
  description: Keys for one site, each with its scopes.
- name: Metrics
  description: For Prometheus.
- name: Health
  description: These need no key.
openapi: 3.1.0
components:
  schemas:
    Fault:
      type: object
      properties:
        field:
          type: string
          description: The path of the invalid field.
          example: '[3].time'
        index:
          type: integer
          description: The entry's index, for an array body.
          example: 3
        line:
          type: integer
          description: The line number, for a file body.
        reason:
          type: string
          description: Why it is invalid.
          example: is not a time
      required:
      - reason
      additionalProperties: false
    Problem:
      type: object
      properties:
        type:
          type: string
          description: Always about:blank.
          example: about:blank
        title:
          type: string
        status:
          type: integer
          description: The HTTP status.
          example: 422
        detail:
          type: string
          description: The cause and the remedy.
        errors:
          type: array
          items:
            $ref: '#/components/schemas/Fault'
        job:
          type: object
          description: The job that failed, if the request waited for one.
          additionalProperties: {}
      required:
      - detail
      - status
      - title
      - type
      additionalProperties: false
    PaginationMetadata:
      type: object
      properties:
        total:
          type: integer
          description: Total number of items.
        total_pages:
          type: integer
          description: Total number of pages.
        first_page:
          type: integer
          description: First available page number.
        last_page:
          type: integer
          description: Last available page number.
        page:
          type: integer
          description: Current page number.
        previous_page:
          type: integer
          description: Previous page number.
        next_page:
          type: integer
          description: Next page number.
      additionalProperties: false
    Settings:
      type: object
      properties:
        timezone:
          type:
          - string
          - 'null'
          description: The time zone of times without an offset.
          example: Europe/Athens
        session_gap_minutes:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 525600
          description: A longer pause starts a new session, for events without a session.
          example: 60
        keep_models:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000
          description: The number of recent models kept besides the active one.
          example: 10
        retention_days:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 36500
          description: Events older than this are deleted. By default, none is.
          example: 400
        rebuild_minutes:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 525600
          description: Build this often, if anything is new. By default, never.
          example: 1440
        max_build_minutes:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 10080
          description: A build that takes longer fails.
          example: 60
        min_item_visitors:
          type:
          - integer
          - 'null'
          minimum: 2
          maximum: 1000000
          description: The visitor count at which an uncatalogued item is served.
          example: 5
        allowed_origins:
          type:
          - array
          - 'null'
          maxItems: 200
          description: The origins that may use a public key.
          example:
          - https://www.example.org
          items:
            type: string
        public_paths:
          type:
          - array
          - 'null'
          maxItems: 200
          description: Globs of the ids whose visitors count even if a public key
            posted them.
          example:
          - /blog/*
          items:
            type: string
            minLength: 1
            maxLength: 200
        public_attributes:
          type:
          - array
          - 'null'
          maxItems: 200
          description: Item attributes that a public key may see and test.
          example:
          - price
          items:
            type: string
            minLength: 1
            maxLength: 200
        public_rate_per_client:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 100000000
          description: Requests per minute with public keys, from one address.
          example: 600
        public_rate:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 100000000
          description: Requests per minute with public keys, from all addresses.
          example: 60000
        visitor_cookie:
          type:
          - string
          - 'null'
          minLength: 1
          maxLength: 200
          description: In logs, the cookie that identifies a visitor without a login.
          example: visitor
        ignore_paths:
          type:
          - array
          - 'null'
          maxItems: 200
          description: In logs, paths that are not pages, as globs.
          example:
          - /admin/*
          items:
            type: string
            minLength: 1
            maxLength: 200
        keep_paths:
          type:
          - array
          - 'null'
          maxItems: 200
          description: In logs, paths that always count as pages.
          example:
          - '*.mp3'
          items:
            type: string
            minLength: 1
            maxLength: 200
        bot_agents:
          type:
          - array
          - 'null'
          maxItems: 200
          description: In logs, more words that mark a bot's agent.
          example:
          - our-monitor
          items:
            type: string
            minLength: 1
            maxLength: 200
        keep_bots:
          type:
          - boolean
          - 'null'
          description: Count bots as visitors.
          example: false
        keep_parameters:
          type:
          - array
          - 'null'
          maxItems: 200
          description: If set, the only parameters that URLs keep.
          example:
          - id
          items:
            type: string
            minLength: 1
            maxLength: 200
        drop_parameters:
          type:
          - array
          - 'null'
          maxItems: 200
          description: More query parameters to strip from URLs.
          example:
          - sort
          items:
            type: string
            minLength: 1
            maxLength: 200
        fold_case:
          type:
          - boolean
          - 'null'
          description: URLs are lower-cased.
          example: false
        event_weights:
          type:
          - object
          - 'null'
          maxLength: 200
          description: By event type; a view is 1, and a negative counts against.
          example:
            rate: 2
          additionalProperties:
            type: number
            minimum: -1.0
            maximum: 100.0
        fetch_hosts:
          type:
          - array
          - 'null'
          maxItems: 1000
          description: The only hosts that page text is fetched from.
          example:
          - www.example.org
          items:
            type: string
        synonyms:
          type:
          - object
          - 'null'
          maxLength: 2000
          description: For a query's word that matches no topic.
          example:
            couch:
            - sofa
          additionalProperties:
            type: array
            maxItems: 20
            items:
              type: string
              minLength: 1
              maxLength: 200
      additionalProperties: false
    Counts:
      type: object
      properties:
        events:
          type: integer
          description: Stored events.
          example: 486172
        items:
          type: integer
          description: In events or the catalogue.
          example: 3776
        catalogue:
          type: integer
          description: Items in the catalogue.
          example: 3700
        users:
          type: integer
          description: With logs' cookies and addresses.
          example: 4200
      required:
      - catalogue
      - events
      - items
      - users
      additionalProperties: false
    Site:
      type: object
      properties:
        name:
          type: string
          description: As in its routes.
          example: default
        settings:
          $ref: '#/components/schemas/Settings'
        counts:
          $ref: '#/components/schemas/Counts'
        active_model:
          type:
          - integer
          - 'null'
      required:
      - active_model
      - counts
      - name
      - settings
      additionalProperties: false
    SiteList:
      type: object
      properties:
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The next page's `cursor`.
        sites:
          type: array
          items:
            $ref: '#/components/schemas/Site'
      required:
      - next
      - sites
      - total
      additionalProperties: false
    SiteChange:
      type: object
      properties:
        settings:
          $ref: '#/components/schemas/Settings'
      additionalProperties: false
    Job:
      type: object
      properties:
        id:
          type: integer
          description: Unique in the service.
          example: 7
        kind:
          type: string
          description: import, undo, fetch, build or purge.
        state:
          type: string
          enum:
          - queued
          - running
          - succeeded
          - failed
          - cancelled
        stage:
          type:
          - string
          - 'null'
          description: The current step.
          example: communities
        progress:
          type: number
          description: From 0 to 1.
          example: 0.4
        created:
          type: string
          format: date-time
        started:
          type:
          - string
          - 'null'
          format: date-time
        finished:
          type:
          - string
          - 'null'
          format: date-time
        result:
          type: object
          description: 'Of a build: model, communities, warnings. Of an import: rows,
            which is the sum of accepted, duplicates, ignored (by reason) and rejected;
            errors (line, reason); warnings. Of an undo: job, removed, kept, and for
            items restored; for a taxonomy, job and topics. Of a fetch: fetched, skipped
            (by reason), remaining, errors (item, reason, detail), and a note if pages
            remain. Of a purge: expired_events, names, stall_seconds, warnings, and
            for an erasure, erased (counts by kind).'
          example:
            model: 3
            communities: 64
            warnings: []
          additionalProperties: {}
        error:
          type: string
          description: Why it failed, and how to fix that.
      required:
      - created
      - id
      - kind
      - progress
      - state
      additionalProperties: false
    Event:
      type: object
      properties:
        item:
          description: The item used.
          example: tea-earl-grey
          type:
          - string
          - integer
          - 'null'
        query:
          description: A search query, instead of an item.
          type:
          - string
          - integer
          - 'null'
        user:
          description: The visitor's user id.
          example: ada
          type:
          - string
          - integer
          - 'null'
        session:
          description: The visit or basket.
          example: s-1042
          type:
          - string
          - integer
          - 'null'
        type:
          description: Any word. By default, view.
          example: purchase
          type:
          - string
          - integer
          - 'null'
        time:
          description: By default, now.
          example: '2026-03-31T09:30:00Z'
          type:
          - string
          - number
          - 'null'
        id:
          description: For deduplicating retries.
          type:
          - string
          - integer
          - 'null'
      additionalProperties: false
    Receipt:
      type: object
      properties:
        accepted:
          type: integer
          description: Events that were new.
          example: 1
        duplicates:
          type: integer
          description: Events already stored.
          example: 0
      required:
      - accepted
      - duplicates
      additionalProperties: false
    Merge:
      type: object
      properties:
        user:
          description: The signed-in user.
          example: ada
          type:
          - string
          - integer
        from_session:
          description: A session whose events had no user.
          example: s-1042
          type:
          - string
          - integer
        from_user:
          description: A guest's user id.
          type:
          - string
          - integer
      required:
      - user
      additionalProperties: false
    MergeReceipt:
      type: object
      properties:
        merged:
          type: integer
          description: Guests that were not yet merged.
          example: 1
      required:
      - merged
      additionalProperties: false
    Item:
      type: object
      properties:
        id:
          description: The id in events.
          example: tea-earl-grey
          type:
          - string
          - integer
        title:
          type:
          - string
          - 'null'
          maxLength: 2000
          description: Its name.
          example: Earl Grey
        url:
          type:
          - string
          - 'null'
          maxLength: 8000
          description: Its link.
          example: /tea
        text:
          type:
          - string
          - 'null'
          maxLength: 1000000
        categories:
          type:
          - array
          - 'null'
          maxItems: 100
          description: Paths in the topic tree, from the top.
          example:
          - - Drinks
            - Tea
          items:
            type: array
            minItems: 1
            maxItems: 20
            items:
              type: string
              maxLength: 200
        attributes:
          type:
          - object
          - 'null'
          maxLength: 1000
          description: Any other facts.
          example:
            price: 4.5
          additionalProperties: {}
        hidden:
          type:
          - boolean
          - 'null'
          description: A hidden item is never served.
          example: false
      required:
      - id
      additionalProperties: false
    ItemReceipt:
      type: object
      properties:
        accepted:
          type: integer
          description: Items written.
          example: 1
        ignored:
          type: integer
          description: Partial updates of deleted items, if any.
          example: 1
      required:
      - accepted
      additionalProperties: false
    ItemList:
      type: object
      properties:
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The next page's `cursor`.
        items:
          type: array
          items:
            $ref: '#/components/schemas/Item'
      required:
      - items
      - next
      - total
      additionalProperties: false
    ItemDeletion:
      type: object
      properties:
        deleted:
          type: integer
          description: Items that existed.
          example: 1
      required:
      - deleted
      additionalProperties: false
    Interests:
      type: object
      properties:
        interests:
          type: array
          maxItems: 1000
          description: Free text, item ids or topics.
          example:
          - brewing
          - Drinks > Tea
          items:
            type:
            - string
            - integer
      required:
      - interests
      additionalProperties: false
    Profile:
      type: object
      properties:
        interests:
          type: array
          maxItems: 1000
          description: Free text, item ids or topics.
          example:
          - brewing
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        user:
          description: The id in the user's events.
          example: ada
          type:
          - string
          - integer
      required:
      - interests
      - user
      additionalProperties: false
    ProfileReceipt:
      type: object
      properties:
        accepted:
          type: integer
          description: Profiles written.
          example: 1
      required:
      - accepted
      additionalProperties: false
    Suggestion:
      type: object
      properties:
        id:
          type: string
          description: The interest to declare.
          example: Drinks > Coffee
        label:
          type: string
          description: Its title.
          example: Coffee
        score:
          type: number
          description: Comparable within one response.
          example: 0.4
        source:
          type: string
          enum:
          - community
          - fallback
        community:
          type:
          - string
          - 'null'
          description: The user's community that contributed most.
        because:
          type: array
          description: Declared interests that match it.
          example:
          - Drinks > Tea
          items:
            type: string
      required:
      - because
      - community
      - id
      - label
      - score
      - source
      additionalProperties: false
    Suggestions:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        fallback:
          type: boolean
          description: True if no part of the result is personalised.
          example: false
        interests:
          type: array
          items:
            $ref: '#/components/schemas/Suggestion'
      required:
      - fallback
      - interests
      - model
      additionalProperties: false
    Fetch:
      type: object
      properties:
        base_url:
          type: string
          maxLength: 2000
          description: The base URL of pages without a host. By default, the only
            listed host.
          example: https://www.example.org
        refresh:
          type: boolean
          default: false
          description: Fetch pages again, the stalest first.
          example: false
        max_pages:
          type: integer
          default: 1000
          minimum: 1
          maximum: 10000
          description: The page limit.
          example: 1000
        max_seconds:
          type: integer
          default: 120
          minimum: 1
          maximum: 300
          description: No request starts later. Other jobs wait meanwhile.
          example: 120
        pause_seconds:
          type: number
          default: 0.5
          minimum: 0.02
          maximum: 60.0
          description: The minimum delay between requests to one host.
          example: 0.5
      additionalProperties: false
    TreeRecipe:
      type: object
      properties:
        source:
          type: string
          enum:
          - auto
          - categories
          - text
          - paths
          description: By default, the first that the site has; a taxonomy is categories.
          example: auto
        vectors:
          type: string
          enum:
          - tfidf
          - binary
          description: How text is compared.
          example: tfidf
      additionalProperties: false
    Mining:
      type: object
      properties:
        method:
          type: string
          enum:
          - cliques
          - cobweb
          description: The algorithm.
          example: cliques
        based_on:
          type: string
          enum:
          - items
          - transitions
          - topics
          description: The features.
          example: items
        unit:
          type: string
          enum:
          - session
          - user
          - profile
          - query
          description: What has features.
          example: session
        threshold:
          type:
          - number
          - 'null'
          minimum: 0.0
          maximum: 1.0
          description: Weaker edges are dropped. By default, the best of a sweep.
          example: 0.2
        min_support:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000000000
          description: The units that an edge needs. By default 2, growing with the
            data.
          example: 5
        rollup:
          type: string
          enum:
          - presence
          - sum
          description: How a unit counts in the ancestors of its topics.
          example: presence
        min_frequency:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000000000
          description: Transitions taken less often are cut off. By default, from
            the data.
        level:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000
          description: COBWEB's level; 1 is the root's children. By default, an automatic
            cut.
        alpha:
          type:
          - number
          - 'null'
          minimum: 0.0
          maximum: 1.0
          description: COBWEB's least frequency increase. By default, the best of
            a sweep.
        topic_level:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 20
          description: Mine the topics of this level alone. For queries, by default
            1.
      additionalProperties: false
    Recipe:
      type: object
      properties:
        topics:
          $ref: '#/components/schemas/TreeRecipe'
        communities:
          type: array
          minItems: 1
          maxItems: 10
          description: By default, cliques of whichever kinds of data the site has.
          items:
            $ref: '#/components/schemas/Mining'
        since:
          description: Use only events since this age (m, h, d, w, y) or date.
          example: 90d
        types:
          type:
          - array
          - 'null'
          minItems: 1
          maxItems: 100
          description: Use only events of these types.
          example:
          - view
          - purchase
          items:
            type:
            - string
            - integer
        activate:
          type: boolean
          default: true
          description: Serve the model once it is built.
      additionalProperties: false
    JobList:
      type: object
      properties:
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The next page's `cursor`.
        jobs:
          type: array
          items:
            $ref: '#/components/schemas/Job'
      required:
      - jobs
      - next
      - total
      additionalProperties: false
    Dask:
      type: object
      properties:
        parts:
          type: integer
          description: Ranges of visitors that the events were read in.
          example: 12
        workers:
          type: integer
          description: In the cluster when the build began.
          example: 4
      additionalProperties: false
    CurvePoint:
      type: object
      properties:
        count:
          type: integer
          description: Communities.
          example: 64
        mean_size:
          type: number
          description: Features per community.
          example: 2.8
        coverage:
          type: number
          description: The share of features in some community.
          example: 0.73
        distinctiveness:
          type: number
          description: 1 if communities share no feature.
          example: 0.4
        threshold:
          type: number
          description: The weakest edge kept.
          example: 0.1
        alpha:
          type: number
          description: For COBWEB, the frequency increase to pass.
      additionalProperties: false
    MiningReport:
      type: object
      properties:
        method:
          type: string
          enum:
          - cliques
          - cobweb
          description: The algorithm.
          example: cliques
        based_on:
          type: string
          enum:
          - items
          - transitions
          - topics
          description: The features.
          example: items
        unit:
          type: string
          enum:
          - session
          - user
          - profile
          - query
          description: What has features.
          example: session
        threshold:
          type:
          - number
          - 'null'
          minimum: 0.0
          maximum: 1.0
          description: Weaker edges are dropped. By default, the best of a sweep.
          example: 0.2
        min_support:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000000000
          description: The units that an edge needs. By default 2, growing with the
            data.
          example: 5
        rollup:
          type: string
          enum:
          - presence
          - sum
          description: How a unit counts in the ancestors of its topics.
          example: presence
        min_frequency:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000000000
          description: Transitions taken less often are cut off. By default, from
            the data.
        level:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 1000
          description: COBWEB's level; 1 is the root's children. By default, an automatic
            cut.
        alpha:
          type:
          - number
          - 'null'
          minimum: 0.0
          maximum: 1.0
          description: COBWEB's least frequency increase. By default, the best of
            a sweep.
        topic_level:
          type:
          - integer
          - 'null'
          minimum: 1
          maximum: 20
          description: Mine the topics of this level alone. For queries, by default
            1.
        count:
          type: integer
          description: Communities.
          example: 64
        mean_size:
          type: number
          description: Features per community.
          example: 2.8
        coverage:
          type: number
          description: The share of features in some community.
          example: 0.73
        distinctiveness:
          type: number
          description: 1 if communities share no feature.
          example: 0.4
        units:
          type: integer
          description: Sessions, users or profiles that were mined.
          example: 32711
        features:
          type: integer
          description: Distinct features in them.
          example: 285
        visitors_matched:
          type: number
          description: The share in some community.
          example: 0.62
        area:
          type: number
          description: Under the trade-off curve; 1 is the best.
          example: 0.55
        curve:
          type: array
          description: The trade-off sweep.
          items:
            $ref: '#/components/schemas/CurvePoint'
      additionalProperties: false
    Accuracy:
      type: object
      properties:
        ndcg:
          type: number
          description: NDCG of the top 10, without seen items.
          example: 0.38
        hit_rate:
          type: number
          description: The share of cases with a hit in the top 10.
          example: 0.64
        coverage:
          type: number
          description: The share of items in some case's top 10.
          example: 0.35
      additionalProperties: false
    Trial:
      type: object
      properties:
        cases:
          type: integer
          description: Cases in the test split.
          example: 760
        blend:
          $ref: '#/components/schemas/Accuracy'
        community:
          $ref: '#/components/schemas/Accuracy'
        popularity:
          $ref: '#/components/schemas/Accuracy'
      additionalProperties: false
    HeldOut:
      type: object
      properties:
        sessions:
          description: Completing sessions.
          anyOf:
          - $ref: '#/components/schemas/Trial'
          - type: 'null'
        users:
          description: Users' later items.
          anyOf:
          - $ref: '#/components/schemas/Trial'
          - type: 'null'
      additionalProperties: false
    ComparisonMetrics:
      type: object
      properties:
        covered:
          type: integer
          description: Cases with a usage-based recommendation.
          example: 96
        hits:
          type: integer
          description: Cases with the hidden item in the top 10.
          example: 58
        fallback_items:
          type: integer
          description: Items for an unknown visitor, up to 10.
          example: 10
      additionalProperties: false
    Comparison:
      type: object
      properties:
        active_model:
          type: integer
          description: The model that was active at the time.
          example: 2
        cases:
          type: integer
          description: Recent visitors that both were tested on.
          example: 100
        active:
          $ref: '#/components/schemas/ComparisonMetrics'
        candidate:
          $ref: '#/components/schemas/ComparisonMetrics'
      additionalProperties: false
    Model:
      type: object
      properties:
        number:
          type: integer
          description: From 1, in each site.
          example: 3
        active:
          type: boolean
        created:
          type: string
          format: date-time
        seconds:
          type: number
          description: How long the build took.
          example: 1.4
        dask:
          description: Only if it was built on a Dask cluster.
          $ref: '#/components/schemas/Dask'
        recipe:
          description: With each automatic choice filled in.
          $ref: '#/components/schemas/Recipe'
        counted:
          type: object
          description: Input counts.
          additionalProperties:
            type: integer
        ignored:
          type: object
          description: Excluded inputs.
          additionalProperties:
            type: integer
        topics:
          type: object
          description: Where the topics came from.
          example:
            source: categories
          additionalProperties: {}
        communities:
          type: array
          items:
            $ref: '#/components/schemas/MiningReport'
        quality:
          description: Null with too little data.
          anyOf:
          - $ref: '#/components/schemas/HeldOut'
          - type: 'null'
        comparison:
          description: If compared with the active one.
          $ref: '#/components/schemas/Comparison'
        rejected:
          type: boolean
          description: It collapsed, and has not been activated.
        warnings:
          type: array
          items:
            type: string
      required:
      - active
      - created
      - number
      additionalProperties: false
    ModelList:
      type: object
      properties:
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The next page's `cursor`.
        models:
          type: array
          items:
            $ref: '#/components/schemas/Model'
      required:
      - models
      - next
      - total
      additionalProperties: false
    Feature:
      type: object
      properties:
        id:
          type: string
          description: An item, a topic, an interest or "a -> b".
          example: tea-earl-grey
        label:
          type: string
          description: Its title.
          example: Earl Grey
        weight:
          type: number
          description: How characteristic it is of the community.
          example: 0.6
      required:
      - id
      - label
      - weight
      additionalProperties: false
    Counterpart:
      type: object
      properties:
        id:
          type: string
        label:
          type: string
          description: The community's leading features.
          example: Earl Grey · Teapot
        overlap:
          type: number
          description: The Jaccard index of their features.
          example: 0.6
      required:
      - id
      - label
      - overlap
      additionalProperties: false
    Community:
      type: object
      properties:
        method:
          type: string
          enum:
          - cliques
          - cobweb
        based_on:
          type: string
          enum:
          - items
          - transitions
          - topics
        unit:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        id:
          type: string
          description: Stable across builds that find the same features.
        label:
          type: string
          description: The leading features.
          example: Earl Grey · Teapot
        size:
          type: integer
          description: The number of units that match it.
          example: 412
        parent:
          type:
          - string
          - 'null'
          description: A clique's theme, or the parent node.
        children:
          type: array
          description: Empty for a clique.
          items:
            type: string
        features:
          type: array
          items:
            $ref: '#/components/schemas/Feature'
        miscellaneous:
          type: boolean
          description: It has no features.
        category_utility:
          type:
          - number
          - 'null'
          description: COBWEB only.
        best_match:
          anyOf:
          - $ref: '#/components/schemas/Counterpart'
          - type: 'null'
      required:
      - based_on
      - children
      - features
      - id
      - label
      - method
      - parent
      - size
      - unit
      additionalProperties: false
    CommunityList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        communities:
          type: array
          items:
            $ref: '#/components/schemas/Community'
      required:
      - communities
      - model
      - next
      - total
      additionalProperties: false
    Card:
      type: object
      properties:
        id:
          type: string
          description: The item.
          example: tea-earl-grey
        title:
          type:
          - string
          - 'null'
          description: From the catalogue.
          example: Earl Grey
        url:
          type:
          - string
          - 'null'
          description: From the catalogue.
          example: /tea/earl-grey
      required:
      - id
      additionalProperties: false
    Topic:
      type: object
      properties:
        id:
          type: string
        label:
          type: string
          description: The last element of `path`.
          example: Tea
        path:
          type: array
          description: The labels from the root.
          example:
          - Drinks
          - Tea
          items:
            type: string
        code:
          type: string
          description: Its position in this model's tree.
          example: 1.4.8
        score:
          type: number
          description: Its share of the interest.
          example: 0.31
        item_count:
          type: integer
          description: Visible items at or below it.
          example: 12
        items:
          type: array
          items:
            $ref: '#/components/schemas/Card'
        children:
          type: array
          items:
            $ref: '#/components/schemas/Topic'
        via:
          type: array
          description: With `collapse`, the labels skipped.
          items:
            type: string
      required:
      - children
      - code
      - id
      - item_count
      - items
      - label
      - path
      - score
      additionalProperties: false
    Tree:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        topics:
          type: array
          items:
            $ref: '#/components/schemas/Topic'
      required:
      - model
      - topics
      additionalProperties: false
    Shortcut:
      type: object
      properties:
        items:
          type: array
          description: In order.
          example:
          - home
          - tea
          - teapot
          items:
            type: string
        label:
          type: string
          description: Their titles.
          example: Home -> Tea -> Teapot
        support:
          type: integer
          description: Sessions that followed the whole path.
          example: 40
        visitors:
          type: integer
          description: Their distinct visitors.
          example: 31
        from:
          type: string
          description: The link's page.
          example: home
        to:
          type: string
          description: The link's target.
          example: teapot
        after:
          type: array
          description: Or suggest `to` after this step.
          example:
          - home
          - tea
          items:
            type: string
        clicks_saved:
          type: integer
          description: If all those sessions had used the link.
          example: 40
        community:
          type: string
          description: A community with this path.
      required:
      - after
      - clicks_saved
      - community
      - from
      - items
      - label
      - support
      - to
      - visitors
      additionalProperties: false
    Path:
      type: object
      properties:
        items:
          type: array
          description: In order.
          example:
          - home
          - tea
          - teapot
          items:
            type: string
        label:
          type: string
          description: Their titles.
          example: Home -> Tea -> Teapot
        support:
          type: integer
          description: Sessions that followed the whole path.
          example: 40
        visitors:
          type: integer
          description: Their distinct visitors.
          example: 31
      required:
      - items
      - label
      - support
      - visitors
      additionalProperties: false
    PathList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        shortcuts:
          type: array
          items:
            $ref: '#/components/schemas/Shortcut'
        paths:
          type: array
          items:
            $ref: '#/components/schemas/Path'
      required:
      - model
      - next
      - paths
      - shortcuts
      - total
      additionalProperties: false
    ShortcutList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        shortcuts:
          type: array
          items:
            $ref: '#/components/schemas/Shortcut'
      required:
      - model
      - next
      - shortcuts
      - total
      additionalProperties: false
    TopicChange:
      type: object
      properties:
        label:
          type:
          - string
          - 'null'
          pattern: \S.{0,199}\Z
          description: Replaces the original label.
          example: Tea and coffee
        hidden:
          type:
          - boolean
          - 'null'
          description: Also hides its descendants.
          example: false
      additionalProperties: false
    TopicEdit:
      type: object
      properties:
        id:
          type: string
          description: The topic's id in this model.
        original_label:
          type: string
          description: The label from the build.
          example: Tea, Coffee
        label:
          type:
          - string
          - 'null'
          description: Replaces the original label.
          example: Tea and coffee
        hidden:
          type:
          - boolean
          - 'null'
          description: Hides the topic and its descendants.
          example: false
      required:
      - id
      - original_label
      additionalProperties: false
    TopicEditList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        edits:
          type: array
          items:
            $ref: '#/components/schemas/TopicEdit'
      required:
      - edits
      - model
      - next
      - total
      additionalProperties: false
    MappedTopic:
      type: object
      properties:
        id:
          type: string
        label:
          type: string
        path:
          type: array
          items:
            type: string
        words:
          type: array
          description: The query words that it matches.
          example:
          - tea
          items:
            type: string
        query_coverage:
          type: number
          description: Their share of the remaining words.
          example: 0.5
        category_coverage:
          type: number
          description: Their share of the label's words.
          example: 1.0
      required:
      - id
      - label
      - path
      additionalProperties: false
    Mapping:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        words:
          type: array
          description: The query's lemmas.
          example:
          - green
          - tea
          items:
            type: string
        topics:
          type: array
          description: In selection order.
          items:
            $ref: '#/components/schemas/MappedTopic'
        unmatched:
          type: array
          description: Words that match no topic.
          example:
          - green
          items:
            type: string
        synonyms:
          type: object
          description: Substitutes, by word.
          additionalProperties:
            type: string
      required:
      - model
      additionalProperties: false
    Match:
      type: object
      properties:
        id:
          type: string
        label:
          type: string
          description: The community's leading features.
          example: Earl Grey · Teapot
        score:
          type: number
          description: How well the visitor matches.
          example: 0.7
        matched:
          type: array
          description: The features in common.
          example:
          - tea-earl-grey
          items:
            type: string
      required:
      - id
      - label
      - matched
      - score
      additionalProperties: false
    Assignments:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        communities:
          type: array
          items:
            $ref: '#/components/schemas/Match'
      required:
      - communities
      - model
      additionalProperties: false
    AssignmentRequest:
      type: object
      properties:
        limit:
          type: integer
          minimum: 1
          maximum: 1000
          description: By default, 10.
        model:
          type: integer
          minimum: 1
          maximum: 9007199254740992
          description: By default, the active one.
        user:
          description: A user's events and profile.
          example: ada
          type:
          - string
          - integer
          - 'null'
        session:
          description: A session, with all its stored events.
          type:
          - string
          - integer
          - 'null'
        ip:
          description: The address of a visitor who is known from logs.
          type:
          - string
          - integer
          - 'null'
        query:
          description: The visitor's current search query.
          type:
          - string
          - integer
          - 'null'
        items:
          type: array
          description: Items just used, oldest first.
          example:
          - tea-earl-grey
          items:
            type:
            - string
            - integer
      additionalProperties: false
    Boost:
      type: object
      properties:
        topic:
          type: array
          maxItems: 100
          description: Items at or below any of these topics, by id or path.
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        filter:
          type: object
          maxLength: 20
          description: Items whose attributes have a value, one of a list, or a number
            in a range.
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        by:
          type: number
          minimum: 0.01
          maximum: 100.0
          description: A factor.
          example: 2
      required:
      - by
      additionalProperties: false
    Recommendation:
      type: object
      properties:
        id:
          type: string
          description: The item.
          example: tea-earl-grey
        score:
          type: number
          description: Comparable within one response.
          example: 0.12
        source:
          type: string
          enum:
          - community
          - cooccurrence
          - transition
          - interest
          - text
          - topic
          - popularity
          - fallback
          - trending
          description: The strongest signal.
        community:
          type:
          - string
          - 'null'
          description: The visitor's community that contributed most.
        because:
          type: array
          description: The visitor's items that contributed.
          example:
          - teapot
          items:
            type: string
        title:
          type:
          - string
          - 'null'
          description: From the catalogue.
          example: Earl Grey
        url:
          type:
          - string
          - 'null'
          description: From the catalogue.
          example: /tea/earl-grey
        text:
          type:
          - string
          - 'null'
          description: If `fields` names it.
        categories:
          type:
          - array
          - 'null'
          items:
            type: array
            items:
              type: string
        attributes:
          type:
          - object
          - 'null'
          additionalProperties: {}
        interests:
          type: array
          description: With a profile, the interests that contributed.
          example:
          - Drinks > Tea
          items:
            type: string
      required:
      - because
      - community
      - id
      - score
      - source
      additionalProperties: false
    Recommendations:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        fallback:
          type: boolean
          description: True if no part of the result is personalised.
          example: false
        items:
          type: array
          items:
            $ref: '#/components/schemas/Recommendation'
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page.
      required:
      - fallback
      - items
      - model
      additionalProperties: false
    RecommendationRequest:
      type: object
      properties:
        topic:
          type: array
          maxItems: 100
          description: Items at or below any of these topics, by id or path.
          example:
          - Drinks > Tea
          items:
            type:
            - string
            - integer
        filter:
          type: object
          maxLength: 20
          description: Items whose attributes have a value, one of a list, or a number
            in a range.
          example:
            brand:
            - Assam
            - Nilgiri
            price:
              max: 20
          additionalProperties: {}
        limit:
          type: integer
          minimum: 1
          maximum: 1000
          description: By default, 10.
        cursor:
          type: string
          minLength: 1
          description: The `next` of the previous page.
        exclude:
          type: array
          description: Items to exclude.
          items:
            type:
            - string
            - integer
        catalogue_only:
          type: boolean
          description: Exclude items known only from events.
        boost:
          type: array
          maxItems: 10
          items:
            $ref: '#/components/schemas/Boost'
        max_per_topic:
          type: integer
          minimum: 1
          maximum: 1000
          description: Applies to each page.
        fields:
          type: array
          maxItems: 5
          description: Catalogue fields to return with each item.
          example:
          - attributes
          items:
            type: string
            enum:
            - title
            - url
            - text
            - categories
            - attributes
        model:
          type: integer
          minimum: 1
          maximum: 9007199254740992
          description: By default, the active one.
        user:
          description: A user's events and profile.
          example: ada
          type:
          - string
          - integer
          - 'null'
        session:
          description: A session, with all its stored events.
          type:
          - string
          - integer
          - 'null'
        ip:
          description: The address of a visitor who is known from logs.
          type:
          - string
          - integer
          - 'null'
        query:
          description: The visitor's current search query.
          type:
          - string
          - integer
          - 'null'
        items:
          type: array
          description: Items just used, oldest first.
          example:
          - tea-earl-grey
          items:
            type:
            - string
            - integer
        candidates:
          type: array
          maxItems: 1000
          description: Rerank only these items.
          items:
            type:
            - string
            - integer
        seen_types:
          type: array
          description: Only events of these types make an item seen.
          example:
          - purchase
          items:
            type:
            - string
            - integer
        seen_within:
          description: Ignore older events.
          example: 14d
        strategy:
          type: string
          enum:
          - blend
          - community
          description: By default, blend.
        exclude_seen:
          type: boolean
          description: Exclude the stored history. True by default.
      additionalProperties: false
    Directory:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        fallback:
          type: boolean
          description: True if no part of the result is personalised.
          example: false
        communities:
          type: array
          items:
            $ref: '#/components/schemas/Match'
        topics:
          type: array
          items:
            $ref: '#/components/schemas/Topic'
      required:
      - communities
      - fallback
      - model
      - topics
      additionalProperties: false
    DirectoryRequest:
      type: object
      properties:
        model:
          type: integer
          minimum: 1
          maximum: 9007199254740992
          description: By default, the active one.
        items_per_topic:
          type: integer
          minimum: 0
          maximum: 1000
          description: By default, 5.
        topic:
          description: 'Drill down: this topic is the only top-level node.'
          type:
          - string
          - integer
        collapse:
          type: boolean
          description: Show a chain of only children as its last node.
        user:
          description: A user's events and profile.
          example: ada
          type:
          - string
          - integer
          - 'null'
        session:
          description: A session, with all its stored events.
          type:
          - string
          - integer
          - 'null'
        ip:
          description: The address of a visitor who is known from logs.
          type:
          - string
          - integer
          - 'null'
        query:
          description: The visitor's current search query.
          type:
          - string
          - integer
          - 'null'
        items:
          type: array
          description: Items just used, oldest first.
          example:
          - tea-earl-grey
          items:
            type:
            - string
            - integer
        max_topics:
          type: integer
          minimum: 1
          maximum: 1000
          description: By default, 20.
        strategy:
          type: string
          enum:
          - blend
          - community
          description: community, the default, is stable; blend follows each event.
        exclude_seen:
          type: boolean
          description: Suggest only topics new to the visitor.
      additionalProperties: false
    ThemeList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        themes:
          type: array
          items:
            $ref: '#/components/schemas/Community'
      required:
      - model
      - next
      - themes
      - total
      additionalProperties: false
    NodeLink:
      type: object
      properties:
        directed:
          type: boolean
        multigraph:
          type: boolean
        graph:
          type: object
          additionalProperties: {}
        nodes:
          type: array
          description: Features and communities.
          items:
            type: object
            additionalProperties: {}
        edges:
          type: array
          description: '`source` and `target`.'
          items:
            type: object
            additionalProperties: {}
      required:
      - directed
      - edges
      - graph
      - multigraph
      - nodes
      additionalProperties: false
    Sighting:
      type: object
      properties:
        id:
          type: string
        label:
          type: string
          description: The community's leading features.
          example: Earl Grey · Teapot
        size:
          type: integer
          description: The number of units that match it.
          example: 412
        share:
          type: number
          description: Of all the units mined.
          example: 0.03
      required:
      - id
      - label
      - share
      - size
      additionalProperties: false
    Change:
      type: object
      properties:
        method:
          type: string
          enum:
          - cliques
          - cobweb
        based_on:
          type: string
          enum:
          - items
          - transitions
          - topics
        unit:
          type: string
          enum:
          - session
          - user
          - profile
          - query
        kind:
          type: string
          enum:
          - born
          - ended
          - grew
          - shrank
          - merged
          - split
        before:
          type: array
          items:
            $ref: '#/components/schemas/Sighting'
        after:
          type: array
          items:
            $ref: '#/components/schemas/Sighting'
      required:
      - after
      - based_on
      - before
      - kind
      - method
      - unit
      additionalProperties: false
    ChangeList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        since:
          type: integer
          description: The older model.
          example: 2
        counts:
          type: object
          description: The number of changes of each kind.
          additionalProperties:
            type: integer
        steady:
          type: integer
          description: The number of unchanged communities.
          example: 58
        changes:
          type: array
          items:
            $ref: '#/components/schemas/Change'
      required:
      - changes
      - counts
      - model
      - next
      - since
      - steady
      - total
      additionalProperties: false
    User:
      type: object
      properties:
        user:
          description: The id in the user's events.
          example: ada
          type:
          - string
          - integer
        attributes:
          type:
          - object
          - 'null'
          maxLength: 1000
          description: Any other facts.
          example:
            age: 36
            languages:
            - en
            - fr
          additionalProperties: {}
        discoverable:
          type:
          - boolean
          - 'null'
          description: Opt-in to be a peer.
          example: true
      required:
      - user
      additionalProperties: false
    UserReceipt:
      type: object
      properties:
        accepted:
          type: integer
          description: Users written.
          example: 1
      required:
      - accepted
      additionalProperties: false
    CommunityMention:
      type: object
      properties:
        id:
          type: string
        label:
          type: string
          description: The community's leading features.
          example: Earl Grey · Teapot
      required:
      - id
      - label
      additionalProperties: false
    Choice:
      type: object
      properties:
        community:
          type: string
          description: Its id when the user chose.
        choice:
          type: string
          enum:
          - join
          - leave
        applies_to:
          type: array
          description: That community, or its successors.
          items:
            $ref: '#/components/schemas/CommunityMention'
      required:
      - applies_to
      - choice
      - community
      additionalProperties: false
    Choices:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        user:
          type:
          - string
          - integer
        choices:
          type: array
          items:
            $ref: '#/components/schemas/Choice'
      required:
      - choices
      - model
      - user
      additionalProperties: false
    Choosing:
      type: object
      properties:
        choice:
          type: string
          enum:
          - join
          - leave
      required:
      - choice
      additionalProperties: false
    Member:
      type: object
      properties:
        user:
          type:
          - string
          - integer
        joined:
          type: boolean
          description: The user chose to join.
          example: false
      required:
      - joined
      - user
      additionalProperties: false
    MemberList:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The `cursor` of the next page, or null.
        members:
          type: array
          items:
            $ref: '#/components/schemas/Member'
      required:
      - members
      - model
      - next
      - total
      additionalProperties: false
    Range:
      type: object
      properties:
        from:
          type:
          - number
          - 'null'
        below:
          type:
          - number
          - 'null'
      required:
      - below
      - from
      additionalProperties: false
    Trait:
      type: object
      properties:
        attribute:
          type: string
          description: The attribute's name.
          example: country
        value:
          description: Null for a range.
          example: GR
        range:
          anyOf:
          - $ref: '#/components/schemas/Range'
          - type: 'null'
        holders:
          type: integer
          description: Members with this value, rounded to tens.
          example: 40
        share:
          type: number
          description: Of members with the attribute.
          example: 0.8
        overall_share:
          type: number
          description: Of all users with the attribute.
          example: 0.2
        fi:
          type: number
          description: 'Frequency increase: the difference of their squares.'
          example: 0.6
      required:
      - attribute
      - fi
      - holders
      - overall_share
      - range
      - share
      - value
      additionalProperties: false
    Stereotype:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        alpha:
          type: number
          description: The FI that each trait exceeds.
          example: 0.15
        sampled:
          type: boolean
          description: The figures are estimates.
          example: false
        traits:
          type: array
          items:
            $ref: '#/components/schemas/Trait'
      required:
      - alpha
      - model
      - sampled
      - traits
      additionalProperties: false
    Peer:
      type: object
      properties:
        user:
          type:
          - string
          - integer
        score:
          type: number
          description: The sum of the shared communities' rarities.
          example: 2.4
        communities:
          type: array
          description: Rarest first.
          items:
            $ref: '#/components/schemas/CommunityMention'
      required:
      - communities
      - score
      - user
      additionalProperties: false
    Peers:
      type: object
      properties:
        model:
          type:
          - integer
          - 'null'
          description: The number of the model that was read, if any.
          example: 3
        note:
          type:
          - string
          - 'null'
          description: Why the result is empty or not personalised.
        peers:
          type: array
          items:
            $ref: '#/components/schemas/Peer'
      required:
      - model
      - peers
      additionalProperties: false
    HeldChoice:
      type: object
      properties:
        choice:
          type: string
          enum:
          - join
          - leave
        community:
          type: string
          description: Its id when the user chose.
        features:
          type: array
          description: Its features then.
          items:
            type: string
      required:
      - choice
      - community
      - features
      additionalProperties: false
    HeldUser:
      type: object
      properties:
        user:
          description: The id in the user's events.
          example: ada
          type:
          - string
          - integer
        attributes:
          type:
          - object
          - 'null'
          maxLength: 1000
          description: Any other facts.
          example:
            age: 36
            languages:
            - en
            - fr
          additionalProperties: {}
        discoverable:
          type:
          - boolean
          - 'null'
          description: Opt-in to be a peer.
          example: true
        interests:
          type: array
          items:
            type: string
        choices:
          type: array
          items:
            $ref: '#/components/schemas/HeldChoice'
      required:
      - choices
      - interests
      - user
      additionalProperties: false
    HeldName:
      type: object
      properties:
        kind:
          type: string
          enum:
          - user
          - session
          - cookie
          - address
        name:
          type: string
          description: A cookie or address is a hash.
          example: ada
        merged:
          type: boolean
          description: It was merged into the user.
          example: false
      required:
      - kind
      - merged
      - name
      additionalProperties: false
    HeldEvent:
      type: object
      properties:
        time:
          type: string
          format: date-time
        type:
          type:
          - string
          - 'null'
        item:
          type: string
        query:
          type: string
        session:
          type:
          - string
          - 'null'
        id:
          type:
          - string
          - 'null'
      required:
      - id
      - session
      - time
      - type
      additionalProperties: false
    Listing:
      type: object
      properties:
        model:
          type: integer
          description: A stored model.
          example: 3
        communities:
          type: array
          description: Their ids.
          items:
            type: string
      required:
      - communities
      - model
      additionalProperties: false
    Person:
      type: object
      properties:
        users:
          type: array
          items:
            $ref: '#/components/schemas/HeldUser'
        names:
          type: array
          items:
            $ref: '#/components/schemas/HeldName'
        events:
          type: array
          description: By time.
          items:
            $ref: '#/components/schemas/HeldEvent'
        robot_days:
          type: array
          description: Flagged in logs.
          items:
            type: string
            format: date
        models:
          type: array
          items:
            $ref: '#/components/schemas/Listing'
        records:
          type: object
          description: Rows of any other kind, by table. Absent if none exist.
          additionalProperties: {}
        warnings:
          type: array
          description: Unreadable models.
          items:
            type: string
      required:
      - events
      - models
      - names
      - robot_days
      - users
      - warnings
      additionalProperties: false
    NewKey:
      type: object
      properties:
        scopes:
          type: array
          minItems: 1
          maxItems: 4
          description: Any of read, write and build; or public alone.
          example:
          - read
          - write
          items:
            type: string
            enum:
            - read
            - write
            - build
            - public
        name:
          type: string
          default: ''
          maxLength: 200
          description: Its purpose.
          example: shop server
      required:
      - scopes
      additionalProperties: false
    MadeKey:
      type: object
      properties:
        id:
          type: integer
          description: Used to revoke it.
          example: 3
        name:
          type: string
          description: Its purpose.
          example: shop server
        scopes:
          type: array
          items:
            type: string
        hint:
          type: string
          description: The key's prefix.
          example: cot_secret_5f2a
        created:
          type: string
          format: date-time
        key:
          type: string
          description: Returned only once.
        signing_secret:
          type: string
          description: 'For a public key: signs user tokens.'
      required:
      - created
      - hint
      - id
      - key
      - name
      - scopes
      additionalProperties: false
    Key:
      type: object
      properties:
        id:
          type: integer
          description: Used to revoke it.
          example: 3
        name:
          type: string
          description: Its purpose.
          example: shop server
        scopes:
          type: array
          items:
            type: string
        hint:
          type: string
          description: The key's prefix.
          example: cot_secret_5f2a
        created:
          type: string
          format: date-time
      required:
      - created
      - hint
      - id
      - name
      - scopes
      additionalProperties: false
    KeyList:
      type: object
      properties:
        total:
          type: integer
          description: The number of entries on all pages.
          example: 1
        next:
          type:
          - string
          - 'null'
          description: The next page's `cursor`.
        keys:
          type: array
          items:
            $ref: '#/components/schemas/Key'
      required:
      - keys
      - next
      - total
      additionalProperties: false
    Health:
      type: object
      properties:
        status:
          type: string
          description: Always ok.
          example: ok
      required:
      - status
      additionalProperties: false
  responses:
    Problem:
      description: Problem details (RFC 9457)
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
  securitySchemes:
    key:
      type: http
      scheme: bearer
    user_token:
      type: apiKey
      in: header
      name: Coterie-User-Token
