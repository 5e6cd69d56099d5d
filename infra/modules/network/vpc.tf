# Public subnets and an S3 gateway endpoint, because neither costs anything while the fleet is idle.

data "aws_availability_zones" "all" {
  count = local.own

  filter {
    name   = "zone-type"
    values = ["availability-zone"]
  }
}

resource "aws_vpc" "this" {
  count = local.own

  cidr_block           = "10.64.0.0/16"
  enable_dns_hostnames = true
  tags                 = local.tags
}

# One in every zone, so that adding or removing a pool never changes the network.
resource "aws_subnet" "this" {
  for_each = toset(flatten(data.aws_availability_zones.all[*].names))

  vpc_id            = aws_vpc.this[0].id
  availability_zone = each.key
  # Numbered by the zone's letter, so that a new zone moves no other subnet.
  cidr_block              = cidrsubnet(aws_vpc.this[0].cidr_block, 4, parseint(substr(each.key, -1, 1), 36) - 10)
  map_public_ip_on_launch = true
  tags                    = local.tags
}

resource "aws_internet_gateway" "this" {
  count = local.own

  vpc_id = aws_vpc.this[0].id
  tags   = local.tags
}

resource "aws_route_table" "this" {
  count = local.own

  vpc_id = aws_vpc.this[0].id
  tags   = local.tags
}

resource "aws_route" "internet" {
  count = local.own

  route_table_id         = aws_route_table.this[0].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.this[0].id
}

resource "aws_route_table_association" "this" {
  for_each = aws_subnet.this

  subnet_id      = each.value.id
  route_table_id = aws_route_table.this[0].id
}

resource "aws_vpc_endpoint" "s3" {
  count = local.own

  vpc_id          = aws_vpc.this[0].id
  service_name    = "com.amazonaws.${var.fleet.region}.s3"
  route_table_ids = [aws_route_table.this[0].id]
  tags            = local.tags
}
