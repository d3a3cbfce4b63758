CREATE TABLE "customers" (
  "id" int IDENTITY(1, 1) NOT NULL,
  "email" nvarchar(450) COLLATE Latin1_General_100_BIN2 NULL,
  "name" nvarchar(20) COLLATE Latin1_General_100_BIN2 DEFAULT 'it''s' NOT NULL,
  "is_active" bit DEFAULT 1 NULL,
  "born" date NULL,
  "bio" nvarchar(max) COLLATE Latin1_General_100_BIN2 NULL,
  CONSTRAINT "customers_pkey" PRIMARY KEY ("id")
);
DECLARE @schema sysname = SCHEMA_NAME();
EXEC sp_addextendedproperty 'MS_Description', N'In full', 'SCHEMA', @schema, 'TABLE', N'customers', 'COLUMN', N'name';
CREATE UNIQUE INDEX "customers_email_key" ON "customers" ("email") WHERE "email" IS NOT NULL;
IF SCHEMA_ID(N'sales') IS NULL EXEC (N'CREATE SCHEMA "sales"');
CREATE TABLE "sales"."placed" (
  "id" bigint NOT NULL,
  "customer" int NULL,
  "price" decimal(9,2) NULL,
  "count" smallint NULL,
  "total" AS (CAST(("price" * 2) AS decimal(12,2))) PERSISTED,
  "at" datetimeoffset(7) DEFAULT (SYSDATETIMEOFFSET()) NULL,
  "code" uniqueidentifier NULL,
  CONSTRAINT "placed_pkey" PRIMARY KEY ("id"),
  CONSTRAINT "positive" CHECK (("price" > 0))
);
CREATE UNIQUE INDEX "once" ON "sales"."placed" ("customer", "count") WHERE "customer" IS NOT NULL AND "count" IS NOT NULL;
ALTER TABLE "sales"."placed" ADD CONSTRAINT "placed_customer_fkey" FOREIGN KEY ("customer") REFERENCES "customers" ("id") ON DELETE CASCADE ON UPDATE CASCADE;
CREATE VIEW "dear" ("id", "price") AS SELECT "placed"."id", "placed"."price" FROM "sales"."placed" "placed" WHERE ("placed"."price" > 5);
